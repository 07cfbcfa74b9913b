# A cluster for development, on one machine. `make up` builds the image and starts it; see docs/compose.md.
# `make up-geo` starts the profile geo instead: two small clusters that replicate to each other.
# `make up-monitoring` adds the profile monitoring to the cluster: Prometheus and Grafana.
name: varve

x-container: &container
  image: ${STACK_IMAGE:-varve:dev}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# There is no restart policy: what is killed stays down, so that a failure can be watched.
x-server: &server
  <<: *container
  # A broker may take 20 s to close its topics.
  stop_grace_period: 30s

x-healthcheck: &healthcheck
  interval: 3s
  timeout: 5s
  retries: 3
  start_period: 60s

# The store is on the stack's own network, so its key is no secret.
x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: varve
  AWS_SECRET_ACCESS_KEY: varve-development
  AWS_REGION: us-east-1

# Each server advertises its hostname, which must therefore be its service's name.
x-metastore: &metastore
  <<: *server
  command:
    - metastore
    - --data-dir=/data
    - --listen-addr=0.0.0.0:2379
    - --peer-addr=0.0.0.0:2380
    - --members=etcd1:2380,etcd2:2380,etcd3:2380
    - --insecure
  healthcheck:
    <<: *healthcheck
    test: [CMD, varve, ready, "--admin-url=127.0.0.1:2379"]

# Roles may start in any order. depends_on is for stopping: brokers first, and etcd last.
x-bookie: &bookie
  <<: *server
  depends_on: [etcd1, etcd2, etcd3]
  command:
    - bookie
    - &etcd --etcd=etcd1:2379,etcd2:2379,etcd3:2379
    - --data-dir=/data
    - --listen-addr=0.0.0.0:3181
    - --http-addr=0.0.0.0:8000
    - --insecure
  healthcheck:
    <<: *healthcheck
    test: [CMD, varve, ready, "--admin-url=127.0.0.1:8000"]

x-broker: &broker
  <<: *server
  depends_on:
    bookie1: {condition: service_started}
    bookie2: {condition: service_started}
    bookie3: {condition: service_started}
    # A broker exits if its bucket is absent.
    makebucket: {condition: service_completed_successfully}
  environment: *s3-key
  command:
    - broker
    - *etcd
    - --pulsar-addr=0.0.0.0:6650
    - --http-addr=0.0.0.0:8080
    - --grpc-addr=0.0.0.0:6660
    - --insecure
    # The host cannot resolve the advertised names, so its clients are passed on to the owner.
    - --relay
    - --offload-url=s3://varve/ledgers
    - --offload-endpoint=http://s3:8333
    - --offload-size=0
    - --offload-lag=1m
  networks:
    default:
      # One name for whichever brokers are running.
      aliases: [broker]
  healthcheck:
    <<: *healthcheck
    test: [CMD, varve, ready, "--admin-url=127.0.0.1:8080"]

# A whole cluster in one process. Its name comes from the service, as VARVE_CLUSTER.
x-linked: &linked
  <<: *server
  profiles: [geo]
  command:
    - standalone
    - --data-dir=/data
    - --pulsar-addr=0.0.0.0:6650
    - --http-addr=0.0.0.0:8080
    - --grpc-addr=0.0.0.0:6660
    - --insecure
  healthcheck:
    <<: *healthcheck
    test: [CMD, varve, ready, "--admin-url=127.0.0.1:8080"]

services:
  etcd1: {<<: *metastore, hostname: etcd1, volumes: ["etcd1:/data"]}
  etcd2: {<<: *metastore, hostname: etcd2, volumes: ["etcd2:/data"]}
  etcd3: {<<: *metastore, hostname: etcd3, volumes: ["etcd3:/data"]}

  bookie1: {<<: *bookie, hostname: bookie1, volumes: ["bookie1:/data"]}
  bookie2: {<<: *bookie, hostname: bookie2, volumes: ["bookie2:/data"]}
  bookie3: {<<: *bookie, hostname: bookie3, volumes: ["bookie3:/data"]}

  # Of the image, this needs only the binary, and that user 1000 owns /data.
  s3:
    <<: *server
    image: ${S3_IMAGE:-chrislusf/seaweedfs:4.18}
    pull_policy: missing
    hostname: s3
    user: "1000:1000"
    entrypoint: [/usr/bin/weed, -logtostderr=true]
    command:
      - server
      - -dir=/data
      - -master.telemetry=false
      # The master, the volumes and the filer ask for no key, so they stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.raftHashicorp
      - -master.volumeSizeLimitMB=1024
      - -volume.max=64
      - -volume.preStopSeconds=0
    environment: *s3-key
    volumes: ["s3:/data"]
    # For its Unix sockets. It is owned, since Docker may change its mode when the container starts again.
    tmpfs: ["/tmp:uid=1000"]
    # Its parts wait half a minute for each other to stop, and a kill loses nothing that it has confirmed.
    stop_grace_period: 1s

  # It exits once the bucket takes an object, and so stands in for the store's health check too.
  makebucket:
    <<: *container
    image: ${STACK_IMAGE:-varve:dev}-makebucket
    hostname: makebucket
    depends_on: [s3]
    command: ["s3:8333", varve]
    environment: *s3-key

  broker1: {<<: *broker, hostname: broker1, ports: ["127.0.0.1:${BROKER1_HTTP_PORT:-8081}:8080"]}
  broker2: {<<: *broker, hostname: broker2, ports: ["127.0.0.1:${BROKER2_HTTP_PORT:-8082}:8080"]}

  # A published port dies with its container, so the host's way in is not a broker's own.
  gateway:
    <<: *server
    image: ${STACK_IMAGE:-varve:dev}-gateway
    hostname: gateway
    depends_on: [broker1, broker2]
    command: ["broker:6650", "broker:8080", "broker:6660"]
    ports:
      - 127.0.0.1:${PULSAR_PORT:-6650}:6650
      - 127.0.0.1:${HTTP_PORT:-8080}:8080
      - 127.0.0.1:${GRPC_PORT:-6660}:6660
    healthcheck:
      <<: *healthcheck
      test: [CMD, varve, ready, "--admin-url=127.0.0.1:8080"]

  east:
    <<: *linked
    hostname: east
    environment: {VARVE_CLUSTER: east}
    volumes: ["east:/data"]
    ports:
      - 127.0.0.1:${EAST_PULSAR_PORT:-6651}:6650
      - 127.0.0.1:${EAST_HTTP_PORT:-8091}:8080
      - 127.0.0.1:${EAST_GRPC_PORT:-6661}:6660

  west:
    <<: *linked
    hostname: west
    environment: {VARVE_CLUSTER: west}
    volumes: ["west:/data"]
    ports:
      - 127.0.0.1:${WEST_PULSAR_PORT:-6652}:6650
      - 127.0.0.1:${WEST_HTTP_PORT:-8092}:8080
      - 127.0.0.1:${WEST_GRPC_PORT:-6662}:6660

  # It exits once each cluster reaches the other. They keep the link, and making it again changes nothing.
  link:
    <<: *container
    profiles: [geo]
    hostname: link
    depends_on:
      east: {condition: service_healthy}
      west: {condition: service_healthy}
    command: [geo, link, public/default, "--admin-url=east:8080", "--to-admin-url=west:8080"]

  # Of the image, this needs only the binary, and that user 65534 owns /prometheus.
  prometheus:
    <<: *container
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.42.0}
    pull_policy: missing
    hostname: prometheus
    user: "65534:65534"
    entrypoint: [/bin/prometheus]
    command: [--config.file=/etc/varve/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.size=1GB]
    volumes: ["./monitoring:/etc/varve:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]

  # It keeps nothing: its data source and its dashboard come from files.
  grafana:
    <<: *container
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-grafana/grafana:11.6.1}
    pull_policy: missing
    hostname: grafana
    read_only: false
    depends_on: [prometheus]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/varve/dashboard.json
    volumes:
      - ./monitoring/dashboard.json:/etc/varve/dashboard.json:ro
      - ./monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/varve.yml:ro
      - ./monitoring/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/varve.yml:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]

  # The command line, as in `docker compose run --rm client cluster status`. Its profile keeps it out of `up`.
  client:
    <<: *container
    profiles: [client]
    environment:
      VARVE_URL: pulsar://broker:6650
      VARVE_ADMIN_URL: http://broker:8080

volumes:
  etcd1:
  etcd2:
  etcd3:
  bookie1:
  bookie2:
  bookie3:
  s3:
  east:
  west:
  prometheus:
