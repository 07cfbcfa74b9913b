{{/* What the schema cannot refuse. Each check gives a line for each mistake. */}}

{{- define "varve.checkValues" -}}
{{- $name := include "varve.name" . -}}
{{- $authenticates := include "varve.authenticates" . -}}
{{- $limit := include "varve.memoryLimit" (list . "broker") | atoi -}}
{{- $budget := include "varve.memoryBudget" . | atoi -}}
{{- with .Values -}}
{{- /* A shortened name could be another release's, and take its volumes. */}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,41}$" $name) }}
The name {{ quote $name }} must start with a letter, and have at most 42 letters, digits and dashes. Set fullnameOverride.
{{- end }}
{{- if or (gt (int .quorum.ack) (int .quorum.write)) (gt (int .quorum.write) (int .quorum.ensemble)) }}
quorum needs ensemble >= write >= ack.
{{- end }}
{{- if lt (int .bookie.replicas) (int .quorum.ensemble) }}
bookie.replicas is {{ int .bookie.replicas }}, and quorum.ensemble needs {{ int .quorum.ensemble }}.
{{- end }}
{{- if and $limit (lt $limit 256) }}
broker.resources.limits.memory must be at least 256Mi.
{{- else if and $limit (gt (mul $budget 3) $limit) }}
broker.memoryBudget may be a third of broker.resources.limits.memory at most, since a busy broker takes twice its budget.
{{- end }}
{{- if and $authenticates (not .auth.superusers) }}
Authentication needs auth.superusers, or nobody could grant anything.
{{- end }}
{{- if and (not $authenticates) (or .auth.superusers .auth.adminTokenSecretName) }}
auth.superusers and auth.adminTokenSecretName have no effect without authentication, such as auth.tokenSecretName.
{{- end }}
{{- $monitor := .metrics.podMonitor }}
{{- if and (not $authenticates) (or .metrics.roles $monitor.tokenSecretName) }}
metrics.roles and metrics.podMonitor.tokenSecretName have no effect without authentication.
{{- end }}
{{- if and (not $monitor.enabled) (or $monitor.labels $monitor.tokenSecretName $monitor.brokerEndpoint) }}
The other values of metrics.podMonitor have no effect without enabled.
{{- end }}
{{- if and $authenticates $monitor.enabled (not (and .metrics.roles (or $monitor.tokenSecretName $monitor.brokerEndpoint))) }}
With authentication, metrics.podMonitor needs metrics.roles, and tokenSecretName or credentials in brokerEndpoint, or no alert on a backlog could fire.
{{- end }}
{{- if and (not .tls.secretName) (or .tls.issuerRef.name .auth.clientCASecretName) }}
tls.issuerRef and auth.clientCASecretName need tls.secretName.
{{- end }}
{{- if and .tls.extraHosts (not .tls.issuerRef.name) }}
tls.extraHosts has no effect without tls.issuerRef. Put those names in your own certificate.
{{- end }}
{{- if and (ne .service.type "ClusterIP") (not .service.insecure) (not (and $authenticates .tls.secretName)) }}
A {{ .service.type }} service needs authentication and TLS, or whoever reaches it could read and delete everything. service.insecure accepts that.
{{- end }}
{{- if and .offload.url (eq (empty .offload.secretName) (empty .offload.instanceRole)) }}
offload.url needs either offload.secretName or offload.instanceRole.
{{- end }}
{{- if and (not .offload.url) (or .offload.endpoint .offload.region .offload.secretName .offload.instanceRole) }}
The other values of offload have no effect without offload.url.
{{- end }}
{{- end }}
{{- range $role := list "broker" "bookie" "metastore" }}
{{- range $flag, $_ := (get $.Values $role).settings }}
{{- if regexMatch "^(data-dir|etcd|members|cluster|quorum|relay|rack|insecure|config|superusers|metrics-roles|log-format|memory-budget|advertised-.*|.*-addr|tls-(ca|cert|key)|offload-(url|endpoint|instance-role)|auth-(token-secret|token-public-key|passwords|client-ca|token-jwks))$" $flag }}
{{ $role }}.settings cannot have {{ $flag }}, which the chart sets from its other values.
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* What a running cluster cannot simply be given another of. The bookies' StatefulSet records it. */}}
{{- define "varve.fixed" -}}
cluster:
  value: {{ quote .Values.cluster }}
  why: A broker refuses any name but the one of the first start.
metastore:
  {{- if .Values.metastore.external }}
  value: external
  {{- else }}
  value: {{ printf "%d members in %s" (int .Values.metastore.replicas) .Values.clusterDomain | quote }}
  {{- end }}
  why: etcd keeps its own list of members, and could lose its majority.
tls:
  value: {{ empty .Values.tls.secretName | ternary "off" "on" | quote }}
  why: Servers with and without TLS cannot reach each other, and etcd keeps its members' URLs.
offload:
  value: {{ .Values.offload.url | default "" | toJson }}
  why: What has been offloaded can be read only where it is.
{{- end }}

{{/* The bookies' StatefulSet as it runs. It is empty where Helm does not ask Kubernetes, as in `helm template`. */}}
{{- define "varve.running" -}}
{{ lookup "apps/v1" "StatefulSet" .Release.Namespace (include "varve.roleName" (list . "bookie")) | toJson }}
{{- end }}

{{- define "varve.checkUpgrade" -}}
{{- $running := include "varve.running" . | fromJson -}}
{{- $name := include "varve.roleName" (list . "bookie") -}}
{{- range $what, $now := include "varve.fixed" . | fromYaml }}
{{- $was := dig "metadata" "annotations" (print "fixed.varve/" $what) "" $running }}
{{- if and $was (ne $was $now.value) }}
{{ $what }} would change from {{ quote $was }} to {{ quote $now.value }}. {{ $now.why }} If you have prepared for that, run: kubectl annotate -n {{ $.Release.Namespace }} statefulset {{ $name }} fixed.varve/{{ $what }}-
{{- end }}
{{- end }}
{{- if and (gt (dig "spec" "replicas" 0 $running | int) (int .Values.bookie.replicas)) (include "varve.authenticates" .) (not .Values.auth.adminTokenSecretName) }}
Lowering bookie.replicas needs auth.adminTokenSecretName, to empty the bookies that go.
{{- end }}
{{- end }}

{{- define "varve.check" -}}
{{- with print (include "varve.checkValues" .) (include "varve.checkUpgrade" .) | trim }}
{{- fail (print "\n\n" . "\n") }}
{{- end }}
{{- end }}
