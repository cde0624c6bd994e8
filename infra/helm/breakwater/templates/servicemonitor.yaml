{{- if .Values.serviceMonitor.enabled }}
{{- include "breakwater.needsSecret" (list . "BREAKWATER_VIEWER_TOKEN" "serviceMonitor") }}
{{- $labels := include "breakwater.labels" (list . "gateway") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "breakwater.name" . }}
  labels: {{ merge (fromYaml $labels) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  endpoints:
    - port: {{ empty .Values.adminPort | ternary "http" "admin" }}
      path: /metrics
      authorization:
        credentials: { name: {{ include "breakwater.secret" . | quote }}, key: BREAKWATER_VIEWER_TOKEN }
{{- end }}
