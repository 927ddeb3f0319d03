{{- range .Values.objects }}
---
{{- if kindIs "string" . }}
{{ . }}
{{- else }}
{{- range $key, $value := . }}
{{ toJson $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
