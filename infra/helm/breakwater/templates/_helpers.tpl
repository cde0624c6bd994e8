{{/* The name is cut at 40 characters, so that a bridge's name can be appended. */}}
{{- define "breakwater.name" -}}
{{- contains "breakwater" .Release.Name | ternary .Release.Name (printf "%s-breakwater" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "breakwater.secret" -}}
{{- .Values.existingSecret | default (include "breakwater.name" .) -}}
{{- end -}}

{{/* Takes a list: the root, and the component. */}}
{{- define "breakwater.labels" -}}
app.kubernetes.io/name: breakwater
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . | quote }}
{{- end -}}

{{/* What the pods of the gateway and of the bridges have in common. Service links would add variables that begin with BREAKWATER_. */}}
{{- define "breakwater.pod" -}}
enableServiceLinks: false
automountServiceAccountToken: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{- define "breakwater.containerSecurity" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* Fails if a secret variable is missing. An existingSecret cannot be checked. Takes a list: the root, the variable, and what needs it. */}}
{{- define "breakwater.needsSecret" -}}
{{- $values := (first .).Values -}}
{{- if not (or $values.existingSecret (get $values.secrets (index . 1))) -}}
{{- fail (printf "%s needs %s: give it under secrets, or name an existingSecret" (last .) (index . 1)) -}}
{{- end -}}
{{- end -}}

{{/* A value as a quoted string. toString would write a large number with an exponent. */}}
{{- define "breakwater.text" -}}
{{- kindIs "string" . | ternary . (toJson .) | quote -}}
{{- end -}}
