{{- /* `helm test` asks a broker, through the service, to compare every ledger in etcd with what the bookies hold. */}}
{{- if or .Values.auth.adminTokenSecretName (not (include "varve.authenticates" .)) }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "varve.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec: {{- include "varve.adminPod" (list . (dict "test" (list "repair" "status"))) | nindent 2 }}
{{- end }}
