# In a real estate, these are often on the cluster already.
apiVersion: v1
kind: ConfigMap
metadata:
  name: legacy-tuning
data:
  values.yaml: |
    replicas: 7
    zones: [c]
    licence: {key: trial}
---
apiVersion: v1
kind: Secret
metadata:
  name: legacy-licence
stringData:
  licence.yaml: |
    licence: {key: full}
