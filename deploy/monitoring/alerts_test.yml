# For `promtool test rules`, which `make test-monitoring` runs. The same series are given twice: just short of each
# threshold, and then past it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: nothing fires short of the thresholds
    interval: 1m
    input_series:
      - {series: 'varve_subscription_backlog_age_seconds{job="varve", topic="t", subscription="s"}', values: 890x60}
      - {series: 'varve_unloaded_backlog_idle_seconds{job="varve", topic="t"}', values: 890x60}
      - {series: 'varve_topic_over_quota{job="varve", topic="t"}', values: 0x57 1x2}
      - {series: 'varve_memory_used_bytes{job="varve", instance="busy", use="writes"}', values: 1000x60}
      - {series: 'varve_published_messages_total{job="varve", instance="busy"}', values: 0+1000x60}
      - {series: 'varve_memory_used_bytes{job="varve", instance="idle", use="writes"}', values: 0x60}
      - {series: 'varve_memory_used_bytes{job="varve", instance="idle", use="cache"}', values: 1000x60}
      - {series: 'varve_published_messages_total{job="varve", instance="idle"}', values: 7x60}
      - {series: 'varve_confirm_seconds_bucket{job="varve", instance="busy", le="1"}', values: 0+995x60}
      - {series: 'varve_confirm_seconds_bucket{job="varve", instance="busy", le="2"}', values: 0+1000x60}
      - {series: 'varve_confirm_seconds_bucket{job="varve", instance="busy", le="+Inf"}', values: 0+1000x60}
      - {series: 'varve_move_failures_total{job="varve"}', values: 0x56 3x3}
      - {series: 'varve_replication_delay_seconds{job="varve", remote_cluster="west"}', values: 290x60}
      - {series: 'varve_repair_lost_ledgers{job="varve"}', values: 0x60}
      - {series: 'varve_repair_underreplicated_ledgers{job="varve"}', values: 0x40 9x19}
      - {series: 'varve_bookie_read_only{job="varve"}', values: 0x60}
      - {series: 'varve_bookie_free_bytes{job="varve"}', values: 500-1x60}
      - {series: 'varve_bookie_damaged_segments_total{job="varve"}', values: 2x60}
      - {series: 'varve_bookie_damaged_entries{job="varve"}', values: 0x60}
      - {series: 'varve_offload_failing_stores{job="varve"}', values: 0x50 1x9}
      - {series: 'varve_backup_failures_total{job="varve"}', values: 0x20 1x39}
      - {series: 'up{job="varve", instance="restarting"}', values: 1x59 0}
      - {series: 'up{job="another"}', values: 0x60}
      - {series: 'varve_build_info{job="varve", role="bookie"}', values: 1x60}
      - {series: 'varve_build_info{job="varve", role="broker"}', values: 1x57 stale}
      - {series: 'varve_build_info{job="varve-alone", role="standalone"}', values: 1x60}
      - {series: 'varve_broker_lease_in_doubt{job="varve"}', values: 0x59 1}
      - {series: 'varve_metastore_members{job="varve", instance="busy"}', values: 3x60}
      - {series: 'varve_metastore_members_working{job="varve", instance="busy"}', values: 3x60}
      - {series: 'varve_metastore_members_working{job="varve", instance="idle"}', values: 2x60}
      - {series: 'varve_metastore_size_bytes{job="varve", instance="busy"}', values: 79x60}
      - {series: 'varve_metastore_quota_bytes{job="varve", instance="busy"}', values: 100x60}
      - {series: 'varve_metastore_size_bytes{job="varve", instance="idle"}', values: 79x60}
      - {series: 'varve_metastore_quota_bytes{job="varve", instance="idle"}', values: 0x60}
      - {series: 'varve_metastore_alarm{job="varve", alarm="NOSPACE"}', values: 0x60}
      - {series: 'varve_tls_expiry_timestamp_seconds{job="varve", file="tls-cert"}', values: 1296000x60}
      - {series: 'varve_metrics_unanswered_topics{job="varve"}', values: 0x59 4}
      - {series: 'varve_topics{job="varve", instance="busy"}', values: 5x60}
      - {series: 'varve_metrics_series_limit{job="varve", instance="busy", cluster="c"}', values: 50000x60}
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 1h
        exp_samples: []

  - name: each fires past its threshold
    interval: 1m
    input_series:
      - {series: 'varve_subscription_backlog_age_seconds{job="varve", topic="t", subscription="s"}', values: 910x60}
      - {series: 'varve_unloaded_backlog_idle_seconds{job="varve", topic="t"}', values: 910x60}
      - {series: 'varve_topic_over_quota{job="varve", topic="t"}', values: 1x60}
      - {series: 'varve_memory_used_bytes{job="varve", instance="stalled", use="writes"}', values: 1000x60}
      - {series: 'varve_published_messages_total{job="varve", instance="stalled"}', values: 7x60}
      - {series: 'varve_confirm_seconds_bucket{job="varve", instance="busy", le="1"}', values: 0+980x60}
      - {series: 'varve_confirm_seconds_bucket{job="varve", instance="busy", le="2"}', values: 0+1000x60}
      - {series: 'varve_confirm_seconds_bucket{job="varve", instance="busy", le="+Inf"}', values: 0+1000x60}
      - {series: 'varve_move_failures_total{job="varve"}', values: 0+3x60}
      - {series: 'varve_replication_delay_seconds{job="varve", remote_cluster="west"}', values: 310x60}
      - {series: 'varve_repair_lost_ledgers{job="varve"}', values: 1x60}
      - {series: 'varve_repair_underreplicated_ledgers{job="varve"}', values: 9x60}
      - {series: 'varve_bookie_read_only{job="varve"}', values: 1x60}
      - {series: 'varve_bookie_free_bytes{job="varve"}', values: 300-1x60}
      - {series: 'varve_bookie_damaged_segments_total{job="varve", instance="mended"}', values: 2x30 3x29}
      - {series: 'varve_bookie_damaged_entries{job="varve", instance="not-mended"}', values: 4x60}
      - {series: 'varve_offload_failing_stores{job="varve"}', values: 1x60}
      - {series: 'varve_backup_failures_total{job="varve"}', values: 0+1x60}
      - {series: 'up{job="varve-east"}', values: 0x60}
      - {series: 'varve_build_info{job="varve", role="bookie"}', values: 1x60}
      - {series: 'varve_build_info{job="varve-east", role="broker"}', values: 1x60}
      - {series: 'varve_broker_lease_in_doubt{job="varve"}', values: 1x60}
      - {series: 'varve_metastore_members{job="varve"}', values: 3x60}
      - {series: 'varve_metastore_members_working{job="varve"}', values: 2x60}
      - {series: 'varve_metastore_size_bytes{job="varve"}', values: 81x60}
      - {series: 'varve_metastore_quota_bytes{job="varve"}', values: 100x60}
      - {series: 'varve_metastore_alarm{job="varve", alarm="NOSPACE"}', values: 1x60}
      - {series: 'varve_tls_expiry_timestamp_seconds{job="varve", file="tls-cert"}', values: 1123200x60}
      - {series: 'varve_metrics_unanswered_topics{job="varve"}', values: 4x60}
      - {series: 'varve_topics{job="varve", instance="busy"}', values: 5x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="VarveBacklogOld"}', value: 1}
          - {labels: '{alertname="VarveBacklogAbandoned"}', value: 1}
          - {labels: '{alertname="VarveProducersStopped"}', value: 1}
          - {labels: '{alertname="VarveWritesStalled"}', value: 1}
          - {labels: '{alertname="VarvePublishSlow"}', value: 1}
          - {labels: '{alertname="VarveMovesFailing"}', value: 1}
          - {labels: '{alertname="VarveReplicationBehind"}', value: 1}
          - {labels: '{alertname="VarveLedgersLost"}', value: 1}
          - {labels: '{alertname="VarveLedgersShortOfCopies"}', value: 1}
          - {labels: '{alertname="VarveBookieReadOnly"}', value: 1}
          - {labels: '{alertname="VarveBookieFilling"}', value: 1}
          - {labels: '{alertname="VarveBookieDamaged"}', value: 2}
          - {labels: '{alertname="VarveOffloadFailing"}', value: 1}
          - {labels: '{alertname="VarveBackupsFailing"}', value: 1}
          - {labels: '{alertname="VarveServerDown"}', value: 1}
          - {labels: '{alertname="VarveNoBroker"}', value: 1}
          - {labels: '{alertname="VarveBrokerCutOff"}', value: 1}
          - {labels: '{alertname="VarveEtcdMemberDown"}', value: 1}
          - {labels: '{alertname="VarveEtcdNearQuota"}', value: 1}
          - {labels: '{alertname="VarveEtcdAlarm"}', value: 1}
          - {labels: '{alertname="VarveCertificateExpiring"}', value: 1}
          - {labels: '{alertname="VarveTopicsNotAnswering"}', value: 1}
          - {labels: '{alertname="VarveBacklogsHidden"}', value: 1}

  - name: an old backlog stays one alert while its broker and its reason change
    interval: 1m
    input_series:
      - {series: 'varve_subscription_backlog_age_seconds{job="varve", instance="a", namespace="a/b", topic="a/b/t", subscription="s"}', values: 1200x2 stale}
      - {series: 'varve_subscription_backlog_age_seconds{job="varve", instance="b", namespace="a/b", topic="a/b/t", subscription="s"}', values: _x3 1200x3}
      - {series: 'varve_subscription_waiting{job="varve", topic="a/b/t", subscription="s", reason="slow-consumer"}', values: 1x2 stale}
      - {series: 'varve_subscription_waiting{job="varve", topic="a/b/t", subscription="s", reason="no-consumer"}', values: _x3 1x3}
      - {series: 'varve_subscription_backlog_age_seconds{job="varve", instance="b", namespace="a/b"}', values: 3600x6}
    alert_rule_test:
      - alertname: VarveBacklogOld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: varve, namespace: a/b, topic: a/b/t, subscription: s}
            exp_annotations:
              summary: Subscription s of a/b/t is 20m 0s behind
              description: The reason is no-consumer. Run `varve topic stats a/b/t`.
              runbook: docs/monitoring.md#why-is-this-consumer-behind
          - exp_labels: {severity: warning, job: varve, namespace: a/b}
            exp_annotations:
              summary: A subscription past --metrics-series, in a/b, is 1h 0m 0s behind
              description: Run `varve topic list a/b`.
              runbook: docs/monitoring.md#why-is-this-consumer-behind
