{{- if .Values.tls.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "varve.metadata" (list . "member") | nindent 2 }}
spec:
  secretName: {{ quote .Values.tls.secretName }}
  issuerRef: {{- toYaml .Values.tls.issuerRef | nindent 4 }}
  commonName: {{ include "varve.name" . | quote }}
  dnsNames: {{- include "varve.certificateHosts" . | nindent 4 }}
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
{{- end }}
