# docs/kubernetes.md explains these. No value holds a secret: each names a Secret that you make.

image:
  # Push what `make image` builds to a registry that the nodes can reach.
  repository: varve
  # The chart's appVersion, if empty. A digest takes its place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The cluster's name, which other clusters know it by. It cannot change.
cluster: standalone
# Kubernetes' DNS domain.
clusterDomain: cluster.local
# Objects' names start with this: by default the release's name, with -varve unless it has that.
fullnameOverride: ""
# Whether pods' first addresses are IPv6.
ipv6: false
# Of the servers' logs: json or text.
logFormat: json

# Bookies to a ledger, copies of each entry, and copies before it is confirmed.
quorum: {ensemble: 3, write: 3, ack: 2}

broker:
  replicas: 2
  # Pass clients on to a topic's owner. It is on anyway if the service is reached from outside.
  relay: false
  # Memory for messages, such as 512MiB. By default it is a quarter of the memory limit.
  memoryBudget: ""
  # Any other flags of `varve broker`, such as {retention: 7d, log-level: debug}.
  settings: {}
  resources:
    requests: {cpu: 500m}
    limits: {memory: 1Gi}
  # required: never two on one node. preferred: only if there is no other room.
  antiAffinity: preferred
  nodeAffinity: {}
  nodeSelector: {}
  tolerations: []
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

bookie:
  # Lowering this first moves the ledgers off those that go.
  replicas: 3
  storage: {size: 50Gi, className: ""}
  # What copies are spread over: node, or zone, which needs pods to get their node's topology labels.
  rack: node
  # How long after its start a pod counts as ready, at the soonest, so that the next may be stopped.
  # Cached DNS answers must expire meanwhile.
  settleSeconds: 30
  settings: {}
  resources:
    requests: {cpu: 500m}
    limits: {memory: 1Gi}
  antiAffinity: required
  nodeAffinity: {}
  nodeSelector: {}
  tolerations: []
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

metastore:
  # The members of an etcd of your own, as host:port. With any, the chart runs none.
  external: []
  replicas: 3
  # Room for etcd's quota of 2 GiB, and for a copy while it defragments.
  storage: {size: 8Gi, className: ""}
  settleSeconds: 30
  settings: {}
  resources:
    requests: {cpu: 200m}
    limits: {memory: 1Gi}
  antiAffinity: required
  nodeAffinity: {}
  nodeSelector: {}
  tolerations: []
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# The one address that clients are given.
service:
  type: ClusterIP
  annotations: {}
  loadBalancerSourceRanges: []
  # Accept that a NodePort or a LoadBalancer lacks authentication or TLS.
  insecure: false

# With a Secret named, every port speaks TLS and members prove themselves. Decide before the first install.
tls:
  # Keys: tls.crt, tls.key and ca.crt.
  secretName: ""
  # With a name here, cert-manager fills that Secret. The issuer must sign for nothing but this cluster.
  issuerRef: {name: "", kind: Issuer, group: cert-manager.io}
  # Further names for that certificate, such as a load balancer's.
  extraHosts: []

# Any of the first five turns authentication on.
auth:
  # Key: secret.key.
  tokenSecretName: ""
  # Key: public.pem.
  tokenPublicKeySecretName: ""
  # Key: htpasswd.
  passwordsSecretName: ""
  # Key: ca.crt, the authority of clients' certificates.
  clientCASecretName: ""
  jwksURL: ""
  superusers: []
  # Key: token, a superuser's. Only `helm test` and the job that empties bookies get it.
  adminTokenSecretName: ""

offload:
  # s3://BUCKET/PREFIX. Thresholds are in broker.settings, such as offload-age.
  url: ""
  endpoint: ""
  region: ""
  # Keys: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secretName: ""
  # Use the role of the brokers' service account in place of a Secret.
  instanceRole: false

metrics:
  # With authentication, the roles that see the names of topics in /metrics. It grants nothing else.
  roles: []
  # For the Prometheus Operator, whose resources must be installed.
  podMonitor:
    enabled: false
    # Those that your Prometheus selects PodMonitors by.
    labels: {}
    interval: 15s
    # Key: token, of one of those roles.
    tokenSecretName: ""
    # Further fields of the brokers' endpoint, such as basicAuth in place of a token.
    brokerEndpoint: {}

# The brokers' service account.
serviceAccount:
  annotations: {}

# Let only this release's pods reach bookies and etcd.
networkPolicy:
  enabled: true

# Set the ids to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
