{{- range $role := list "broker" "bookie" "metastore" }}
{{- if not (get $.Values $role).external }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "varve.metadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if eq $role "broker" }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "varve.selector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
