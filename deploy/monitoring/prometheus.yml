# Prometheus for the cluster of deploy/compose.yaml. docs/monitoring.md shows it with TLS and a token.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One job for each cluster, with a name that begins with varve.
  - job_name: varve
    static_configs:
      - targets: ["broker1:8080", "broker2:8080", "bookie1:8000", "bookie2:8000", "bookie3:8000"]
