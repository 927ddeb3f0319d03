apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.configMapName | toJson }}
data:
  {{- range $part := omit .Values "configMapName" }}
  {{- /* Markers stand for what Fleet, Helm or JSON would have changed on the way here. */}}
  {{- $json := toJson $part.values | replace `"gitopsmith:null"` "null" }}
  {{- $json = $json | replace `"gitopsmith:key:` `? "` | replace "gitopsmith:u" `\u` }}
  {{ $part.key }}: {{ toJson $json }}
  {{- else }} {}
  {{- end }}
