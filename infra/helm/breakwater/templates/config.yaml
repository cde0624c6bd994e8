{{- include "breakwater.needsSecret" (list . "BREAKWATER_REDIS_URL" "the gateway") }}
{{- $name := include "breakwater.name" . }}
{{- $config := deepCopy .Values.config }}
{{- range $bridge, $_ := .Values.bridges }}
{{- $entry := dict "url" (printf "http://%s-%s:8081/mcp" $name $bridge) "headers" (dict "Authorization" "Bearer ${BREAKWATER_BRIDGE_TOKEN}") }}
{{- $config = merge $config (dict "mcpServers" (dict $bridge $entry)) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "breakwater.labels" (list . "gateway") | nindent 4 }}
data:
  mcp.yaml: {{ toYaml $config | quote }}
{{- if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "breakwater.labels" (list . "gateway") | nindent 4 }}
stringData:
  {{- range $key, $value := .Values.secrets }}
  {{ $key | quote }}: {{ include "breakwater.text" $value }}
  {{- end }}
{{- end }}
