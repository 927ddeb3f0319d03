services:
  api:
    except: [rancher]
    chart: {repo: https://charts.example.com/private, name: app, version: 1.0.0}
    dependsOn:
      - registry-login
      - {name: cert-manager, optional: true}
    manifestsBefore: manifests/before
    secrets:
      keys:
        password: {key: << shared.vault >>/db, property: password}
        token: << shared.vault >>/token
      spec:
        refreshInterval: 15m
        target:
          template:
            mergePolicy: Merge
            data:
              url: postgres://api:{{ .password | urlquery }}@db.<< cluster.name >>/api
    values:
      secret: << service.secret >>
      imagePullSecrets:
        - name: << services.registry-login.secret >>
    overrides:
      prod:
        sync: {timeout: 900, takeOwnership: true}
