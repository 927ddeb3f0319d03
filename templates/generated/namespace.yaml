apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | toJson }}
  annotations:
    helm.sh/resource-policy: keep
  labels:
    {{- range .Values.labels }}
    {{- $label := splitn "=" 2 . }}
    {{ toJson $label._0 }}: {{ toJson $label._1 }}
    {{- end }}
