apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }} }
    spec:
      containers:
        - name: till
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          env:
            - {name: CURRENCY, value: {{ .Values.currency | quote }} }
            - {name: DEBUG, value: {{ .Values.debug | default false | quote }} }
          resources:
            limits: {memory: {{ .Values.memory }} }
