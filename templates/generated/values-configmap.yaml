apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.name | toJson }}
data: {{ .Values.data | toJson }}
