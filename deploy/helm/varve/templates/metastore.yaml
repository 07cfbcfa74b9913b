{{- if not .Values.metastore.external }}
{{- $metastore := list . "metastore" }}
{{- $host := print "$(POD_NAME)." (include "varve.domain" $metastore) }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "varve.metadata" $metastore | nindent 2 }}
spec:
  {{- include "varve.statefulSet" $metastore | nindent 2 }}
  template:
    metadata: {{- include "varve.podMetadata" $metastore | nindent 6 }}
    spec:
      {{- include "varve.serverPod" $metastore | nindent 6 }}
      containers:
        - {{- include "varve.serverContainer" $metastore | nindent 10 }}
          args:
            - metastore
            - --data-dir=/data
            - --listen-addr=0.0.0.0:2379
            - --peer-addr=0.0.0.0:2380
            - --advertised-peer-addr={{ $host }}:2380
            - --members={{ include "varve.members" (list . 2380) }}
            {{- if not .Values.tls.secretName }}
            - --insecure
            {{- end }}
            {{- include "varve.settings" $metastore | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- /* For the probe, in whose command Kubernetes does not expand a pod's name. */}}
            - {name: VARVE_ADMIN_URL, value: "{{ $host }}:2379"}
            {{- include "varve.serverEnv" $metastore | nindent 12 }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
          {{- /* There is no liveness probe: a member that waits for a majority answers nothing, and a restart would not help it. */}}
          readinessProbe:
            exec:
              command: [varve, ready]
            initialDelaySeconds: {{ int .Values.metastore.settleSeconds }}
            periodSeconds: 5
            timeoutSeconds: 5
{{- end }}
