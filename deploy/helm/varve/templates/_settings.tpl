{{/* How values become flags, variables and files. A condition gives "true" or nothing. */}}

{{- define "varve.authenticates" -}}
{{- with .Values.auth }}{{ if or .tokenSecretName .tokenPublicKeySecretName .passwordsSecretName .clientCASecretName .jwksURL }}true{{ end }}{{ end -}}
{{- end }}

{{/* Helm would print a large number as 1e+06. */}}
{{- define "varve.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* One flag, as an item of args: (list NAME VALUE). Kubernetes would expand a $ that is not doubled. */}}
{{- define "varve.flag" -}}
- {{ print "--" (first .) "=" (include "varve.text" (last .)) | replace "$" "$$" | toJson }}
{{- end }}

{{- define "varve.settings" -}}
{{ include "varve.flag" (list "log-format" (first .).Values.logFormat) }}
{{- range $name, $value := (get (first .).Values (last .)).settings }}
{{ include "varve.flag" (list $name $value) }}
{{- end }}
{{- end }}

{{/* A size such as 512Mi or 2GiB, in MiB; 0 for none. */}}
{{- define "varve.mebibytes" -}}
{{ mul (regexFind "^[0-9]+" . | default "0" | atoi) (contains "Gi" . | ternary 1024 1) }}
{{- end }}

{{- define "varve.memoryLimit" -}}
{{ include "varve.mebibytes" (dig "resources" "limits" "memory" "" (get (first .).Values (last .))) }}
{{- end }}

{{/* In MiB; 0 leaves Varve's default. A broker under load takes about twice its budget. */}}
{{- define "varve.memoryBudget" -}}
{{- with .Values.broker.memoryBudget }}{{ include "varve.mebibytes" . }}{{ else }}{{ div (include "varve.memoryLimit" (list . "broker")) 4 }}{{ end -}}
{{- end }}

{{/* The Secrets that a role has as files, each in /etc/varve/NAME, as YAML. */}}
{{- define "varve.secrets" -}}
{{- $values := (first .).Values -}}
{{- with $values.tls.secretName }}
tls: {secret: {{ quote . }}, keys: [tls.crt, tls.key, ca.crt]}
{{- end }}
{{- if eq (last .) "broker" }}
{{- with $values.auth.tokenSecretName }}
auth-token-secret: {secret: {{ quote . }}, keys: [secret.key]}
{{- end }}
{{- with $values.auth.tokenPublicKeySecretName }}
auth-token-public-key: {secret: {{ quote . }}, keys: [public.pem]}
{{- end }}
{{- with $values.auth.passwordsSecretName }}
auth-passwords: {secret: {{ quote . }}, keys: [htpasswd]}
{{- end }}
{{- with $values.auth.clientCASecretName }}
auth-client-ca: {secret: {{ quote . }}, keys: [ca.crt]}
{{- end }}
{{- end }}
{{- end }}

{{/* The variables of every server. They serve the commands that `kubectl exec` runs, too. */}}
{{- define "varve.serverEnv" -}}
{{- $ := first . -}}
- {name: VARVE_ETCD, value: {{ include "varve.etcd" $ | quote }}}
{{- if $.Values.tls.secretName }}
- {name: VARVE_TLS_CA, value: /etc/varve/tls/ca.crt}
- {name: VARVE_TLS_CERT, value: /etc/varve/tls/tls.crt}
- {name: VARVE_TLS_KEY, value: /etc/varve/tls/tls.key}
{{- end }}
{{- with include "varve.memoryLimit" . | atoi }}
{{- /* Go's collector does not know the container's limit. */}}
- {name: GOMEMLIMIT, value: {{ div (mul . 4) 5 }}MiB}
{{- end }}
{{- with (get $.Values (last .)).extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "varve.clientEnv" -}}
- {name: VARVE_URL, value: {{ include "varve.pulsarURL" . | quote }}}
- {name: VARVE_ADMIN_URL, value: {{ include "varve.adminURL" . | quote }}}
{{- end }}

{{/* How Prometheus scrapes a role. */}}
{{- define "varve.scrape" -}}
{{- $ := first . -}}
port: http
interval: {{ quote $.Values.metrics.podMonitor.interval }}
relabelings:
  {{- /* The rules take a job to be one cluster, and its name to begin with varve. */}}
  - {action: replace, targetLabel: job, replacement: {{ printf "varve/%s/%s" $.Release.Namespace (include "varve.name" $) | quote }}}
  - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
  {{- /* Kubernetes' namespace would take the place of Pulsar's. */}}
  - {action: labeldrop, regex: namespace}
{{- with $.Values.tls.secretName }}
scheme: https
tlsConfig:
  {{- /* A pod is scraped at its address, and has the certificate that all share. */}}
  serverName: {{ include "varve.serviceHost" $ | quote }}
  ca:
    secret: {name: {{ quote . }}, key: ca.crt}
{{- end }}
{{- if and (eq (last .) "broker") $.Values.metrics.podMonitor.tokenSecretName }}
authorization:
  credentials: {name: {{ quote $.Values.metrics.podMonitor.tokenSecretName }}, key: token}
{{- end }}
{{- end }}
