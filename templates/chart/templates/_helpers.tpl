{{/*
The release's name, made fit for a Service: no dots, and a letter first.
A name that had to change gets a suffix, so that the releases a.b and a-b do not collide.
*/}}
{{- define "app.name" -}}
{{- $name := regexReplaceAll "^([0-9])" (replace "." "-" .Release.Name) "app-${1}" }}
{{- if ne $name .Release.Name }}
{{- $name = printf "%s-%s" $name (sha256sum .Release.Name | trunc 5) }}
{{- end }}
{{- quote $name }}
{{- end }}

{{/* These are the selector too, which can never change. So they do not depend on the chart's name. */}}
{{- define "app.labels" -}}
app.kubernetes.io/name: {{ .Release.Name | quote }}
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
