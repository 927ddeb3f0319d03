# The defaults of every service that uses this chart. What differs belongs in the service's values.

image:
  repository: ""  # each service names its own, with a `tag` beside it
  digest: ""  # sha256:…; it outranks the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []  # names of Secrets

replicas: 1  # null leaves the number to an autoscaler
args: []
port: 8080  # the container's, and the Service's

# Environment variables. Pods restart when they change.
config: {}
# A Secret whose keys become environment variables too.
envFromSecret: ""

# With a hostname, the Gateway sends its requests here. The cluster needs the Gateway API for that.
route:
  hostnames: []
  path: /
  gateway:
    name: traefik-gateway
    namespace: traefik

# With a path, a pod is ready once it answers there. Without one, once its port is open.
healthPath: ""

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

# These meet the `restricted` Pod Security Standard. Only /tmp is writable.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
