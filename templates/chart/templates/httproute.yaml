{{- /* The API server's defaults are written out, so that no engine reports them as drift. */}}
{{- if .Values.route.hostnames }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ include "app.name" . }}
  labels:
    {{- include "app.labels" . | nindent 4 }}
spec:
  parentRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: {{ include "app.quoted" .Values.route.gateway.name }}
      namespace: {{ include "app.quoted" (.Values.route.gateway.namespace | default .Release.Namespace) }}
  hostnames:
    {{- range .Values.route.hostnames }}
    - {{ include "app.quoted" . }}
    {{- end }}
  rules:
    - matches:
        - path:
            type: PathPrefix
            value: {{ quote .Values.route.path }}
      backendRefs:
        - group: ""
          kind: Service
          name: {{ include "app.name" . }}
          port: {{ int .Values.port }}
          weight: 1
{{- end }}
