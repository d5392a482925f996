# For promtool: every alert fires for the hub "ill", and none for the hub "well".
rule_files: [../../../monitoring/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sluice",instance="well"}', values: 1x70}
      - {series: 'up{job="sluice",instance="ill"}', values: 0x70}
      - {series: 'sluice_ready{instance="well"}', values: 1x70}
      - {series: 'sluice_ready{instance="ill"}', values: 0x70}
      - {series: 'sluice_journal_full{instance="well"}', values: 0x70}
      - {series: 'sluice_journal_full{instance="ill"}', values: 1x70}
      - {series: 'sluice_journal_bytes{instance="well"}', values: 90x70}
      - {series: 'sluice_journal_bytes{instance="ill"}', values: 90x70}
      - {series: 'sluice_journal_limit_bytes{instance="well"}', values: 0x70}
      - {series: 'sluice_journal_limit_bytes{instance="ill"}', values: 100x70}
      - {series: 'sluice_flow_healthy{instance="well"}', values: 1x70}
      - {series: 'sluice_flow_healthy{instance="ill"}', values: 0x70}
      - {series: 'sluice_listener_refused_total{instance="well"}', values: 3x70}
      - {series: 'sluice_listener_refused_total{instance="ill"}', values: 0+1x70}
      - {series: 'sluice_destination_above_threshold{instance="well"}', values: 0x70}
      - {series: 'sluice_destination_above_threshold{instance="ill"}', values: 1x70}
      - {series: 'sluice_destination_refused_total{instance="well"}', values: 3x70}
      - {series: 'sluice_destination_refused_total{instance="ill"}', values: 0+1x70}
      - {series: 'sluice_destination_dead_lettered_total{instance="well"}', values: 3x70}
      - {series: 'sluice_destination_dead_lettered_total{instance="ill"}', values: 0+1x70}
      - {series: 'sluice_destination_ready_messages{instance="well"}', values: 5x70}
      - {series: 'sluice_destination_ready_messages{instance="ill"}', values: 5x70}
      - {series: 'sluice_destination_consumers{instance="well"}', values: 1x70}
      - {series: 'sluice_destination_consumers{instance="ill"}', values: 1x70}
      - {series: 'sluice_destination_consumption_paused{instance="well"}', values: 0x70}
      - {series: 'sluice_destination_consumption_paused{instance="ill"}', values: 0x70}
      - {series: 'sluice_destination_acknowledged_total{instance="well"}', values: 0+9x70}
      - {series: 'sluice_destination_acknowledged_total{instance="ill"}', values: 9x70}
      - {series: 'sluice_destination_ready_messages{instance="well",destination="/queue/orders.dead"}', values: 5x70}
      - {series: 'sluice_destination_consumers{instance="well",destination="/queue/orders.dead"}', values: 0x70}
      - {series: 'sluice_destination_ready_messages{instance="ill",destination="/queue/undead"}', values: 5x70}
      - {series: 'sluice_destination_consumers{instance="ill",destination="/queue/undead"}', values: 0x70}
      - {series: 'sluice_cluster_vhost_served{instance="well"}', values: 1x70}
      - {series: 'sluice_cluster_vhost_served{instance="ill"}', values: 0x70}
      - {series: 'sluice_cluster_node_online{instance="well"}', values: 1x70}
      - {series: 'sluice_cluster_node_online{instance="ill"}', values: 0x70}
      - {series: 'sluice_cluster_replica_current{instance="well"}', values: 1x70}
      - {series: 'sluice_cluster_replica_current{instance="ill"}', values: 0x70}
      - {series: 'sluice_cluster_node_configuration_differs{instance="well"}', values: 0x70}
      - {series: 'sluice_cluster_node_configuration_differs{instance="ill"}', values: 1x70}
      - {series: 'sluice_cluster_node_storage_failed{instance="well"}', values: 0x70}
      - {series: 'sluice_cluster_node_storage_failed{instance="ill"}', values: 1x70}
      - {series: 'sluice_vhost_journal_damaged{instance="well"}', values: 0x70}
      - {series: 'sluice_vhost_journal_damaged{instance="ill"}', values: 1x70}
      - {series: 'sluice_cluster_replica_damaged{instance="well"}', values: 0x70}
      - {series: 'sluice_cluster_replica_damaged{instance="ill"}', values: 1x70}
      - {series: 'sluice_cluster_node_storage_faults_total{instance="well"}', values: 1x70}
      - {series: 'sluice_cluster_node_storage_faults_total{instance="ill"}', values: 0x30 1x39}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{instance="ill"}', value: 19}]
