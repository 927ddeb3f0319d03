apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }} }
      annotations: {checksum/files: {{ toJson .Values.files | sha256sum | quote }} }
    spec:
      containers:
        - name: app
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          {{- with .Values.host }}
          args: [--host, {{ quote . }}]
          {{- end }}
          env: {{ toJson .Values.env }}
          volumeMounts: [{name: files, mountPath: /etc/app}]
      volumes: [{name: files, configMap: {name: {{ .Release.Name }} }}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data: {{ toJson .Values.files }}
