{{- $name := include "breakwater.name" . }}
{{- $labels := include "breakwater.labels" (list . "gateway") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      # Pods read a changed config by themselves, but new secrets need new pods.
      annotations: {{ merge (dict "checksum/secrets" (toJson .Values.secrets | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "breakwater.pod" . | nindent 6 }}
      serviceAccountName: {{ .Values.serviceAccountName | quote }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds .Values.drainSeconds 10 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: gateway
          image: {{ required "set image to the one that you have built from infra/Dockerfile" .Values.image | quote }}
          args: [serve]
          {{- include "breakwater.containerSecurity" . | nindent 10 }}
          ports:
            - { name: http, containerPort: 8080 }
            {{- with .Values.adminPort }}
            - { name: admin, containerPort: {{ . }} }
            {{- end }}
          envFrom:
            - secretRef: { name: {{ include "breakwater.secret" . | quote }} }
          env:
            - { name: BREAKWATER_ADDR, value: ":8080" }
            - { name: BREAKWATER_CONFIG, value: /etc/breakwater/mcp.yaml }
            - { name: BREAKWATER_PUBLIC_URL, value: {{ .Values.publicUrl | quote }} }
            - { name: BREAKWATER_SHUTDOWN_DELAY, value: "{{ .Values.shutdownDelaySeconds }}s" }
            - { name: BREAKWATER_DRAIN_TIMEOUT, value: "{{ .Values.drainSeconds }}s" }
            {{- with .Values.adminPort }}
            - { name: BREAKWATER_ADMIN_ADDR, value: ":{{ . }}" }
            {{- end }}
            {{- range $key, $value := .Values.env }}
            - { name: {{ $key | quote }}, value: {{ include "breakwater.text" $value }} }
            {{- end }}
          # The gateway listens only once it has Redis, for which it waits up to 30 s.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 45
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: config, mountPath: /etc/breakwater, readOnly: true }
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
    {{- with .Values.adminPort }}
    - { name: admin, port: {{ . }}, targetPort: admin }
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
