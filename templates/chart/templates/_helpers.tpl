{{/* The release's name, made fit for a Service: no dots, and a letter first. */}}
{{- define "app.name" -}}
{{ regexReplaceAll "^([0-9])" (replace "." "-" .Release.Name) "app-${1}" | quote }}
{{- end }}

{{- define "app.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Any value as text. Helm's own conversion would turn 1000000 into 1e+06. */}}
{{- define "app.text" -}}
{{ kindIs "string" . | ternary . (toRawJson .) }}
{{- end }}

{{/* That text in quotes. Helm deletes the words "no value" in angle brackets unless escaped. */}}
{{- define "app.quoted" -}}
{{ include "app.text" . | quote | replace "<no value>" "\\u003cno value>" }}
{{- end }}

{{- define "app.image" -}}
{{- $image := required "set image.repository" .repository }}
{{- $tag := kindIs "invalid" .tag | ternary "" (include "app.text" .tag) }}
{{- if not .digest }}{{ $_ := required "set image.tag or image.digest" $tag }}{{ end }}
{{- if $tag }}{{ $image = printf "%s:%s" $image $tag }}{{ end }}
{{- if .digest }}{{ $image = printf "%s@%s" $image .digest }}{{ end }}
{{- quote $image }}
{{- end }}
