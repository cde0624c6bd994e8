{{- range $bridge, $settings := .Values.bridges }}
{{- include "breakwater.needsSecret" (list $ "BREAKWATER_BRIDGE_TOKEN" "a bridge") }}
{{- if not (regexMatch "^[a-z0-9]([a-z0-9-]{0,20}[a-z0-9])?$" $bridge) }}
{{- fail (printf "the bridge %q needs a name of up to 22 small letters, digits and hyphens" $bridge) }}
{{- end }}
{{- $name := printf "%s-%s" (include "breakwater.name" $) $bridge }}
{{- $labels := include "breakwater.labels" (list $ (printf "bridge-%s" $bridge)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  # A bridge keeps its sessions in memory, so there is only ever one. Calls wait at the gateway while it is replaced.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/token: {{ get $.Values.secrets "BREAKWATER_BRIDGE_TOKEN" | toString | sha256sum | quote }}
    spec:
      {{- include "breakwater.pod" $ | nindent 6 }}
      # The pod's first process then reaps whatever a server leaves behind.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 10 }}
      containers:
        - name: bridge
          image: {{ required (printf "the bridge %s needs an image" $bridge) $settings.image | quote }}
          command: [/breakwater]
          args:
            - bridge
            - --addr
            - ":8081"
            - "--"
            {{- range required (printf "the bridge %s needs a command" $bridge) $settings.command }}
            - {{ include "breakwater.text" . }}
            {{- end }}
          {{- include "breakwater.containerSecurity" $ | nindent 10 }}
          ports:
            - { name: http, containerPort: 8081 }
          {{- with $settings.existingSecret }}
          envFrom:
            - secretRef: { name: {{ . | quote }} }
          {{- end }}
          env:
            - { name: HOME, value: /tmp }
            - { name: BREAKWATER_DRAIN_TIMEOUT, value: "{{ $.Values.drainSeconds }}s" }
            - name: BREAKWATER_BRIDGE_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "breakwater.secret" $ | quote }}, key: BREAKWATER_BRIDGE_TOKEN }
            {{- range $key, $value := $settings.env }}
            - { name: {{ $key | quote }}, value: {{ include "breakwater.text" $value }} }
            {{- end }}
          readinessProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
          resources: {{ $settings.resources | default dict | toJson }}
          volumeMounts: {{ append ($settings.volumeMounts | default list) (dict "name" "tmp" "mountPath" "/tmp") | toJson }}
      volumes: {{ append ($settings.volumes | default list) (dict "name" "tmp" "emptyDir" dict) | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 8081, targetPort: http }
{{- end }}
