apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "app.name" . }}
  labels:
    {{- include "app.labels" . | nindent 4 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicas) }}
  replicas: {{ toJson .Values.replicas | trimAll "\"" }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "app.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "app.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toJson .Values.config | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ include "app.quoted" . }}
        {{- end }}
      {{- end }}
      containers:
        - name: app
          image: {{ include "app.image" .Values.image }}
          imagePullPolicy: {{ quote .Values.image.pullPolicy }}
          {{- with .Values.args }}
          args:
            {{- range . }}
            - {{ include "app.quoted" . }}
            {{- end }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ int .Values.port }}
          envFrom:
            - configMapRef:
                name: {{ include "app.name" . }}
            {{- with .Values.envFromSecret }}
            - secretRef:
                name: {{ include "app.quoted" . }}
            {{- end }}
          readinessProbe:
            {{- with .Values.healthPath }}
            httpGet:
              path: {{ quote . }}
              port: http
            {{- else }}
            tcpSocket:
              port: http
            {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
