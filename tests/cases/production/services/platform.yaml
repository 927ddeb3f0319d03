services:
  cert-manager:
    except: [prod]  # someone else runs it there
    namespace: cert-manager
    chart: {path: charts/app}
    manifests: manifests/issuers
    sync: {takeOwnership: true}

  registry-login:
    except: [rancher]
    secrets:
      name: registry-login
      keys:
        user: {key: registry, property: username}
        token: {key: registry, property: password}
      spec:
        target:
          template:
            type: kubernetes.io/dockerconfigjson
            data:
              .dockerconfigjson: >-
                {"auths": {"registry.example.com":
                {"auth": "{{ printf "%s:%s" .user .token | b64enc }}"}}}

  backup:
    only: [rancher]
    secrets:
      spec:
        dataFrom:
          - extract: {key: << shared.vault >>/backup}
