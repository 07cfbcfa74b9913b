{{- $monitor := .Values.metrics.podMonitor }}
{{- if $monitor.enabled }}
{{- /* One for each role, so that bookies are not sent the brokers' credentials. */}}
{{- range $role := list "broker" "bookie" }}
{{- $endpoint := include "varve.scrape" (list $ $role) | fromYaml }}
{{- if eq $role "broker" }}
{{- $endpoint = mergeOverwrite $endpoint (deepCopy ($monitor.brokerEndpoint | default dict)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "varve.roleName" (list $ $role) }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- merge (include "varve.labels" (list $ $role) | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "varve.selector" (list $ $role) | nindent 6 }}
  podMetricsEndpoints: {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
{{- end }}
