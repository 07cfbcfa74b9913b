{{- /* Before an upgrade takes bookies away, this moves their ledgers. If it fails, Helm changes nothing. */}}
{{- $bookie := list . "bookie" }}
{{- $running := dig "spec" "replicas" 0 (include "varve.running" . | fromJson) | int }}
{{- $commands := dict }}
{{- range $i := untilStep (int .Values.bookie.replicas) $running 1 }}
{{- $address := printf "%s-%d.%s:3181" (include "varve.roleName" $bookie) $i (include "varve.domain" $bookie) }}
{{- $_ := set $commands (print "bookie-" $i) (list "bookie" "decommission" $address) }}
{{- end }}
{{- if $commands }}
{{- $job := list . "decommission" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "varve.metadata" $job | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "varve.selector" $job | nindent 8 }}
    spec: {{- include "varve.adminPod" (list . $commands) | nindent 6 }}
{{- end }}
