{{/* What the pods have in common. */}}

{{- define "varve.podMetadata" -}}
{{- $role := get (first .).Values (last .) -}}
labels: {{- merge (include "varve.selector" . | fromYaml) ($role.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $role.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "varve.podBasics" -}}
automountServiceAccountToken: false
{{- /* A service named varve would set VARVE_* variables. */}}
enableServiceLinks: false
{{- with .Values.podSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "varve.containerBasics" -}}
{{- $image := .Values.image -}}
image: {{ print $image.repository (empty $image.digest | ternary (print ":" (include "varve.text" ($image.tag | default .Chart.AppVersion))) (print "@" $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy | default "IfNotPresent" }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Which nodes a role may use. */}}
{{- define "varve.nodes" -}}
{{- with pick . "nodeSelector" "tolerations" }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* A server's pod, less its container. */}}
{{- define "varve.serverPod" -}}
{{- $role := get (first .).Values (last .) -}}
{{- $peers := dict "matchLabels" (include "varve.selector" . | fromYaml) -}}
{{- $byNode := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $peers -}}
{{ include "varve.podBasics" (first .) }}
{{- /* A broker waits 5 s, and may then take 20 s to close its topics. */}}
terminationGracePeriodSeconds: 60
{{ include "varve.nodes" $role }}
{{- with $role.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with $role.topologySpreadConstraints }}
topologySpreadConstraints: {{- toYaml . | nindent 2 }}
{{- end }}
affinity:
  {{- with $role.nodeAffinity }}
  nodeAffinity: {{- toYaml . | nindent 4 }}
  {{- end }}
  podAntiAffinity:
    {{- if eq $role.antiAffinity "required" }}
    requiredDuringSchedulingIgnoredDuringExecution: {{- list $byNode | toYaml | nindent 6 }}
    {{- end }}
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- if eq $role.antiAffinity "preferred" }}
      - weight: 100
        podAffinityTerm: {{- toYaml $byNode | nindent 10 }}
      {{- end }}
      - weight: 50
        podAffinityTerm:
          topologyKey: topology.kubernetes.io/zone
          labelSelector: {{- toYaml $peers | nindent 12 }}
volumes:
  {{- range $name, $files := include "varve.secrets" . | fromYaml }}
  - name: {{ $name }}
    secret:
      secretName: {{ quote $files.secret }}
      defaultMode: 288 # 0440
      items:
        {{- range $files.keys }}
        - {key: {{ . }}, path: {{ . }}}
        {{- end }}
  {{- end }}
  {{- with $role.extraVolumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* A server's container, less its arguments, variables, ports and probes. */}}
{{- define "varve.serverContainer" -}}
{{- $role := get (first .).Values (last .) -}}
name: {{ last . }}
{{ include "varve.containerBasics" (first .) }}
resources: {{- toYaml ($role.resources | default dict) | nindent 2 }}
volumeMounts:
  {{- if $role.storage }}
  - {name: data, mountPath: /data}
  {{- end }}
  {{- /* Whole directories, since a subPath never sees a Secret change. */}}
  {{- range $name, $_ := include "varve.secrets" . | fromYaml }}
  - {name: {{ $name }}, mountPath: /etc/varve/{{ $name }}, readOnly: true}
  {{- end }}
  {{- with $role.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* /healthz answers from the start and without etcd, so neither a long recovery nor etcd's outage gets a server killed. */}}
{{- define "varve.httpProbes" -}}
{{- $scheme := empty (first .).Values.tls.secretName | ternary "HTTP" "HTTPS" -}}
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  initialDelaySeconds: {{ (get (first .).Values (last .)).settleSeconds | default 0 | int }}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{/* A StatefulSet's spec, less its pod. */}}
{{- define "varve.statefulSet" -}}
{{- $role := get (first .).Values (last .) -}}
serviceName: {{ include "varve.roleName" . }}
replicas: {{ int $role.replicas }}
selector:
  matchLabels: {{- include "varve.selector" . | nindent 4 }}
{{- /* etcd's first start needs every member, and no bookie should wait for a dead one. Updates still go one by one. */}}
podManagementPolicy: Parallel
updateStrategy: {type: RollingUpdate}
persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      {{- with $role.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ $role.storage.size }}}
{{- end }}

{{/* A pod that runs commands as a superuser, each in a container of its name: (list $ (dict NAME ARGS)). */}}
{{- define "varve.adminPod" -}}
{{- $ := first . -}}
restartPolicy: Never
{{ include "varve.podBasics" $ }}
{{ include "varve.nodes" $.Values.broker }}
containers:
  {{- range $name, $args := last . }}
  - name: {{ $name }}
    {{- include "varve.containerBasics" $ | nindent 4 }}
    args: {{ toJson $args }}
    env:
      {{- include "varve.clientEnv" $ | nindent 6 }}
      {{- if $.Values.tls.secretName }}
      - {name: VARVE_TLS_CA, value: /etc/varve/tls/ca.crt}
      {{- end }}
      {{- with $.Values.auth.adminTokenSecretName }}
      - name: VARVE_TOKEN
        valueFrom:
          secretKeyRef: {name: {{ quote . }}, key: token}
      {{- end }}
    resources:
      requests: {cpu: 10m}
      limits: {memory: 256Mi}
    {{- if $.Values.tls.secretName }}
    volumeMounts:
      - {name: tls, mountPath: /etc/varve/tls, readOnly: true}
    {{- end }}
  {{- end }}
{{- with $.Values.tls.secretName }}
volumes:
  - name: tls
    secret:
      secretName: {{ quote . }}
      items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}
