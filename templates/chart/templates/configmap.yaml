apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "app.name" . }}
  labels:
    {{- include "app.labels" . | nindent 4 }}
{{- with .Values.config }}
data:
  {{- range $name, $value := . }}
  {{- if not (kindIs "invalid" $value) }}
  {{ quote $name }}: {{ include "app.quoted" $value }}
  {{- end }}
  {{- end }}
{{- end }}
