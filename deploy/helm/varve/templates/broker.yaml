{{- include "varve.check" . }}
{{- $broker := list . "broker" }}
{{- $ip := .Values.ipv6 | default false | ternary "[$(POD_IP)]" "$(POD_IP)" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "varve.metadata" $broker | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "varve.metadata" $broker | nindent 2 }}
spec:
  replicas: {{ int .Values.broker.replicas }}
  selector:
    matchLabels: {{- include "varve.selector" $broker | nindent 6 }}
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    {{- /* With one to a node there may be no node for a surge. */}}
    {{- if and (eq .Values.broker.antiAffinity "required") (gt (int .Values.broker.replicas) 1) }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata: {{- include "varve.podMetadata" $broker | nindent 6 }}
    spec:
      serviceAccountName: {{ include "varve.roleName" $broker }}
      {{- include "varve.serverPod" $broker | nindent 6 }}
      containers:
        - {{- include "varve.serverContainer" $broker | nindent 10 }}
          args:
            - broker
            - --cluster={{ .Values.cluster }}
            - --quorum={{ int .Values.quorum.ensemble }}/{{ int .Values.quorum.write }}/{{ int .Values.quorum.ack }}
            - --pulsar-addr=0.0.0.0:6650
            - --http-addr=0.0.0.0:8080
            - --grpc-addr=0.0.0.0:6660
            - --advertised-pulsar-addr={{ $ip }}:6650
            - --advertised-http-addr={{ $ip }}:8080
            - --advertised-grpc-addr={{ $ip }}:6660
            {{- /* No certificate can list the addresses that pods will get. */}}
            {{- if .Values.tls.secretName }}
            - --advertised-domain={{ include "varve.podDomain" . }}
            {{- end }}
            {{- if or .Values.broker.relay (ne .Values.service.type "ClusterIP") }}
            - --relay
            {{- end }}
            {{- with include "varve.memoryBudget" . | atoi }}
            - --memory-budget={{ . }}MiB
            {{- end }}
            {{- range $flag, $files := omit (include "varve.secrets" $broker | fromYaml) "tls" }}
            - --{{ $flag }}=/etc/varve/{{ $flag }}/{{ first $files.keys }}
            {{- end }}
            {{- with .Values.auth.jwksURL }}
            {{ include "varve.flag" (list "auth-token-jwks" .) }}
            {{- end }}
            {{- if include "varve.authenticates" . }}
            {{ include "varve.flag" (list "superusers" (join "," .Values.auth.superusers)) }}
            {{- else }}
            - --insecure
            {{- end }}
            {{- with .Values.metrics.roles }}
            {{ include "varve.flag" (list "metrics-roles" (join "," .)) }}
            {{- end }}
            {{- with .Values.offload.url }}
            {{ include "varve.flag" (list "offload-url" .) }}
            {{- end }}
            {{- with .Values.offload.endpoint }}
            {{ include "varve.flag" (list "offload-endpoint" .) }}
            {{- end }}
            {{- if .Values.offload.instanceRole }}
            - --offload-instance-role
            {{- end }}
            {{- include "varve.settings" $broker | nindent 12 }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with .Values.offload.region }}
            - {name: AWS_REGION, value: {{ quote . }}}
            {{- end }}
            {{- with $secret := .Values.offload.secretName }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
            {{- end }}
            {{- end }}
            {{- include "varve.clientEnv" . | nindent 12 }}
            {{- include "varve.serverEnv" $broker | nindent 12 }}
          ports:
            - {name: pulsar, containerPort: 6650}
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 6660}
          {{- include "varve.httpProbes" $broker | nindent 10 }}
          {{- /* The service goes on sending clients here for a moment. The image has no shell to sleep in. */}}
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
