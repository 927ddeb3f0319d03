apiVersion: v1
kind: ConfigMap
metadata:
  name: dashboard-files
data: !file teams/*/dashboards/*.json
