{{/* Names, labels and addresses. A template that takes a role takes (list $ "bookie"). */}}

{{- define "varve.name" -}}
{{- .Values.fullnameOverride | default (contains "varve" .Release.Name | ternary .Release.Name (print .Release.Name "-varve")) -}}
{{- end }}

{{- define "varve.roleName" -}}
{{- include "varve.name" (first .) }}-{{ last . -}}
{{- end }}

{{- define "varve.releaseSelector" -}}
app.kubernetes.io/name: varve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "varve.selector" -}}
{{ include "varve.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "varve.labels" -}}
{{- $ := first . -}}
{{ include "varve.selector" . }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ print "varve-" $.Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{- define "varve.metadata" -}}
name: {{ include "varve.roleName" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "varve.labels" . | nindent 2 }}
{{- end }}

{{/* The domain of a StatefulSet's pods. */}}
{{- define "varve.domain" -}}
{{- $ := first . -}}
{{ include "varve.roleName" . }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
{{- end }}

{{/* The domain in which DNS names any pod by its address. A Deployment's pods have no other name. */}}
{{- define "varve.podDomain" -}}
{{ .Release.Namespace }}.pod.{{ .Values.clusterDomain }}
{{- end }}

{{- define "varve.serviceHost" -}}
{{ include "varve.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "varve.pulsarURL" -}}
pulsar{{ if .Values.tls.secretName }}+ssl{{ end }}://{{ include "varve.serviceHost" . }}:6650
{{- end }}

{{- define "varve.adminURL" -}}
http{{ if .Values.tls.secretName }}s{{ end }}://{{ include "varve.serviceHost" . }}:8080
{{- end }}

{{/* Every member of the chart's etcd, at a port: (list $ 2379). */}}
{{- define "varve.members" -}}
{{- $metastore := list (first .) "metastore" -}}
{{- $port := last . -}}
{{- range $i := until (int (first .).Values.metastore.replicas) -}}
{{ if $i }},{{ end }}{{ include "varve.roleName" $metastore }}-{{ $i }}.{{ include "varve.domain" $metastore }}:{{ $port }}
{{- end -}}
{{- end }}

{{- define "varve.etcd" -}}
{{ join "," .Values.metastore.external | default (include "varve.members" (list . 2379)) }}
{{- end }}

{{/* What the members' certificate must name, as a YAML list. */}}
{{- define "varve.certificateHosts" -}}
{{- $name := include "varve.name" . -}}
{{- $service := list (include "varve.serviceHost" .) (print $name "." .Release.Namespace ".svc") (print $name "." .Release.Namespace) $name -}}
{{- $pods := list (print "*." (include "varve.podDomain" .)) (print "*." (include "varve.domain" (list . "bookie"))) (print "*." (include "varve.domain" (list . "metastore"))) -}}
{{- concat $service $pods (.Values.tls.extraHosts | default list) | toYaml -}}
{{- end }}
