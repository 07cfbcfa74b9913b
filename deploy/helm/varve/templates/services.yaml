apiVersion: v1
kind: Service
metadata:
  name: {{ include "varve.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "varve.labels" (list . "broker") | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "varve.selector" (list . "broker") | nindent 4 }}
  ports:
    {{- /* A mesh would take the names http and grpc for plain text, which with TLS they are not. */}}
    - {name: pulsar, port: 6650, targetPort: pulsar, appProtocol: tcp}
    - {name: http, port: 8080, targetPort: http, appProtocol: {{ empty .Values.tls.secretName | ternary "http" "https" }}}
    - {name: grpc, port: 6660, targetPort: grpc, appProtocol: tcp}
{{- $headless := dict "bookie" (dict "bookie" 3181 "http" 8000) }}
{{- if not .Values.metastore.external }}
{{- $_ := set $headless "metastore" (dict "client" 2379 "peer" 2380) }}
{{- end }}
{{- range $role, $ports := $headless }}
---
apiVersion: v1
kind: Service
metadata: {{- include "varve.metadata" (list $ $role) | nindent 2 }}
spec:
  clusterIP: None
  {{- /* Members must find each other before they can be ready. */}}
  publishNotReadyAddresses: true
  selector: {{- include "varve.selector" (list $ $role) | nindent 4 }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}, appProtocol: tcp}
    {{- end }}
{{- end }}
