{{- range $role := list "bookie" "metastore" }}
{{- if and $.Values.networkPolicy.enabled (not (get $.Values $role).external) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "varve.metadata" (list $ $role) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "varve.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "varve.releaseSelector" $ | nindent 14 }}
    {{- if eq $role "bookie" }}
    {{- /* Health and metrics. */}}
    - ports: [{port: 8000}]
    {{- end }}
{{- end }}
{{- end }}
