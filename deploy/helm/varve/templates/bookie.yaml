{{- $bookie := list . "bookie" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "varve.metadata" $bookie | nindent 2 }}
  annotations:
    {{- range $what, $fixed := include "varve.fixed" . | fromYaml }}
    fixed.varve/{{ $what }}: {{ toJson $fixed.value }}
    {{- end }}
spec:
  {{- include "varve.statefulSet" $bookie | nindent 2 }}
  template:
    metadata: {{- include "varve.podMetadata" $bookie | nindent 6 }}
    spec:
      {{- include "varve.serverPod" $bookie | nindent 6 }}
      containers:
        - {{- include "varve.serverContainer" $bookie | nindent 10 }}
          args:
            - bookie
            - --data-dir=/data
            - --listen-addr=0.0.0.0:3181
            - --http-addr=0.0.0.0:8000
            {{- /* Never the pod's address: a bookie that is given the one that another last had is taken to replace it. */}}
            - --advertised-listen-addr=$(POD_NAME).{{ include "varve.domain" $bookie }}:3181
            {{- if not .Values.tls.secretName }}
            - --insecure
            {{- end }}
            {{- include "varve.settings" $bookie | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: VARVE_RACK
              valueFrom:
                fieldRef:
                  fieldPath: {{ eq .Values.bookie.rack "zone" | ternary "metadata.labels['topology.kubernetes.io/zone']" "spec.nodeName" }}
            {{- include "varve.serverEnv" $bookie | nindent 12 }}
          ports:
            - {name: bookie, containerPort: 3181}
            - {name: http, containerPort: 8000}
          {{- include "varve.httpProbes" $bookie | nindent 10 }}
