# Alert rules for Prometheus; see docs/monitoring.md. Each cluster is one job, whose name begins with varve.
groups:
  - name: varve-clients
    rules:
      - alert: VarveBacklogOld
        expr: max by (job, namespace, topic, subscription) (varve_subscription_backlog_age_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.topic }}Subscription {{ $labels.subscription }} of {{ $labels.topic }}{{ else }}A subscription past --metrics-series,
            in {{ or $labels.namespace "some namespace" }},{{ end }} is {{ $value | humanizeDuration }} behind
          # The reason is looked up here, since as a label it would start the alert afresh whenever it changed.
          description: >-
            {{ range printf "topk(1, varve_subscription_waiting{job=%q, topic=%q, subscription=%q})" $labels.job $labels.topic $labels.subscription | query
            }}The reason is {{ .Labels.reason }}. {{ end }}Run `varve topic {{ if $labels.topic }}stats {{ $labels.topic }}{{ else }}list {{ $labels.namespace }}{{ end }}`.
          runbook: docs/monitoring.md#why-is-this-consumer-behind

      - alert: VarveBacklogAbandoned
        expr: max by (job, namespace, topic) (varve_unloaded_backlog_idle_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.topic $labels.namespace "A topic" }} has a backlog, and has had no client for {{ $value | humanizeDuration }}'
          description: Start its consumer, or delete the subscription. `varve subscription list TOPIC` shows which it is.
          runbook: docs/monitoring.md#why-is-this-consumer-behind

      - alert: VarveProducersStopped
        expr: sum by (job, namespace, topic) (varve_topic_over_quota) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.topic $labels.namespace "A topic" }} takes no messages'
          description: A quota or a full disk stops its producers. `varve topic stats TOPIC` says which.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveWritesStalled
        # Non-persistent topics take this memory too, and varve_confirm_seconds does not count their messages.
        expr: varve_memory_used_bytes{use="writes"} > 0 and on (job, instance) rate(varve_published_messages_total[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} has messages to store, and confirms none'
          description: Too few bookies answer, or a new ledger needs etcd. Run `varve cluster status`.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarvePublishSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(varve_confirm_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One entry in a hundred takes {{ $labels.instance }} over {{ $value | humanizeDuration }} to confirm
          description: Compare the bookies' times to sync on the dashboard, and run `varve cluster status`.

      - alert: VarveMovesFailing
        expr: rate(varve_move_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot move dead letters or forwarded messages'
          description: They wait where they are. The broker's log names the topic, and `varve topic stats TOPIC` says why.

      - alert: VarveReplicationBehind
        expr: max by (job, remote_cluster) (varve_replication_delay_seconds) > 5 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.remote_cluster }} is {{ $value | humanizeDuration }} behind {{ $labels.job }}
          description: Run `varve geo status`.

  - name: varve-storage
    rules:
      - alert: VarveLedgersLost
        expr: max by (job) (varve_repair_lost_ledgers) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} ledgers of {{ $labels.job }} have entries with no copy on any bookie that answers'
          description: Run `varve repair status`, and bring back the bookie or the file that it names.
          runbook: docs/operations.md#giving-up-what-is-lost

      - alert: VarveLedgersShortOfCopies
        expr: max by (job) (varve_repair_underreplicated_ledgers) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} ledgers of {{ $labels.job }} lack a copy'
          description: Run `varve repair status`. If the count does not fall, start another bookie.
          runbook: docs/operations.md#repair

      - alert: VarveBookieReadOnly
        expr: varve_bookie_read_only == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The disk of {{ $labels.instance }} is too full for messages
          description: Delete a topic, skip a backlog, shorten retention, offload, or add a bookie.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveBookieFilling
        expr: predict_linear(varve_bookie_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: At this rate, the disk of {{ $labels.instance }} is full within 6 hours
          description: The dashboard shows which namespaces grow. Shorten their retention, or add a bookie.
          runbook: docs/operations.md#growing-and-shrinking

      - alert: VarveBookieDamaged
        expr: increase(varve_bookie_damaged_segments_total[1h]) > 0 or varve_bookie_damaged_entries > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has found damage on its disk'
          description: Run `varve repair status`. If it recurs, replace the disk.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveOffloadFailing
        expr: varve_offload_failing_stores > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot use its object store'
          description: Ledgers stay on the bookies, and reads of offloaded ones wait. The broker's log has the store's answer.
          runbook: docs/offload.md#metrics

      - alert: VarveBackupsFailing
        expr: sum by (job) (increase(varve_backup_failures_total[30m])) > 0
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: Scheduled backups of {{ $labels.job }} keep failing
          description: Run `varve cluster status`, which gives the last failure.
          runbook: docs/operations.md#symptom-cause-command

  - name: varve-servers
    rules:
      - alert: VarveServerDown
        expr: up{job=~"varve.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} is down, or refuses Prometheus'
          description: Run `varve cluster status`. If it is up there, Prometheus's page of targets has the refusal.
          runbook: docs/operations.md#symptom-cause-command

      # Where targets are discovered, one that has gone is not down. Most other rules read what brokers export.
      - alert: VarveNoBroker
        expr: count by (job) (varve_build_info{role="bookie"}) unless on (job) varve_build_info{role="broker"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} has bookies, and no broker that Prometheus can scrape'
          description: Start a broker, or put the brokers in the same job as their bookies.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveBrokerCutOff
        expr: varve_broker_lease_in_doubt == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot reach etcd'
          description: It serves its open ledgers, and loads no topic. Run `varve cluster status`.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveEtcdMemberDown
        expr: max by (job) (varve_metastore_members_working) < max by (job) (varve_metastore_members)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value }} members of the etcd of {{ $labels.job }} are at work
          description: Run `varve metastore member list`.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveEtcdNearQuota
        expr: max by (job) (varve_metastore_size_bytes / (varve_metastore_quota_bytes > 0)) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The etcd of {{ $labels.job }} takes {{ $value | humanizePercentage }} of its quota
          description: Restart its members with a larger --metastore-quota.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveEtcdAlarm
        expr: max by (job, alarm) (varve_metastore_alarm) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The etcd of {{ $labels.job }} has raised {{ $labels.alarm }}, and takes no writes
          description: Run `varve cluster status`.
          runbook: docs/operations.md#symptom-cause-command

      - alert: VarveCertificateExpiring
        expr: varve_tls_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The --{{ $labels.file }} of {{ $labels.instance }} has {{ $value | humanizeDuration }} left
          description: Replace the file. `varve cert --help` shows how to make one.
          runbook: docs/security.md#reloading

      - alert: VarveTopicsNotAnswering
        expr: varve_metrics_unanswered_topics > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} topics of {{ $labels.instance }} do not answer, so their backlogs are not seen'
          description: The broker is short of CPU, or they are stuck. Restart it once `varve cluster status --safe-to-stop NODE` agrees.
          runbook: docs/monitoring.md#the-limit-on-series

      - alert: VarveBacklogsHidden
        expr: varve_topics > 0 unless on (job, instance) varve_metrics_series_limit
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} shows Prometheus no topic, so no alert on a backlog can fire'
          description: Give Prometheus a token from `varve token create ROLE`, and the broker --metrics-roles ROLE.
          runbook: docs/monitoring.md#who-sees-what
