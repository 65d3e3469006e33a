# Alerts for a site's admins; alerts_test.yml tests them. Pushed series are never
# marked stale, so each rule asks for a recent sample: usage comes at least once a
# minute, limits and temperatures at least every five.
groups:
  - name: jgm-jobs
    rules:
      - alert: JgmGPUIdle
        expr: >-
          max by (service_namespace, user_name, jgm_job_id, host_name, hw_id)
          (last_over_time(hw_gpu_utilization_ratio[150s])) <= 0.02
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Job {{ $labels.jgm_job_id }} of {{ $labels.user_name }} has left a GPU on {{ $labels.host_name }} idle for an hour.

      - alert: JgmMemoryNearLimit
        expr: >-
          max by (service_namespace, user_name, jgm_job_id, host_name) (
            last_over_time(process_memory_usage_bytes[150s])
            / ignoring (jgm_usage_scope) group_left last_over_time(jgm_memory_limit_bytes[5m])
          ) > 0.9
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Job {{ $labels.jgm_job_id }} of {{ $labels.user_name }} uses {{ $value | humanizePercentage }} of its memory on {{ $labels.host_name }}.

  - name: jgm-hardware
    rules:
      # A counter's first sample may be its first error, which increase() misses.
      # Xids 13, 31, 43 and 45 usually come from the program, not from the card.
      - alert: JgmGPUFault
        expr: >-
          max by (service_namespace, host_name, hw_id, error_type)
          (last_over_time(hw_errors_total{error_type!~"ecc_corrected|xid_(13|31|43|45)"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.hw_id }} on {{ $labels.host_name }} reports {{ $labels.error_type }}."

      - alert: JgmGPUHot
        expr: max by (service_namespace, host_name, hw_id) (last_over_time(hw_temperature_celsius[5m])) >= 87
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.hw_id }} on {{ $labels.host_name }} is at {{ $value }} °C."

  - name: jgm-cluster
    rules:
      - alert: JgmNodeDown
        expr: max by (service_namespace, jgm_node_name) (last_over_time(jgm_node_status{jgm_node_state="down"}[150s])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.jgm_node_name }} is down.

      - alert: JgmLongQueue
        expr: max by (service_namespace, jgm_job_partition) (last_over_time(jgm_queue_wait_median_seconds[150s])) > 86400
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Half the jobs running in {{ $labels.jgm_job_partition }} had waited {{ $value | humanizeDuration }} or more.

      - alert: JgmSchedulerSilent
        expr: >-
          group by (service_namespace) (last_over_time(jgm_cluster_nodes[1d]))
          unless group by (service_namespace) (last_over_time(jgm_cluster_nodes[10m]))
        labels: {severity: warning}
        annotations:
          summary: Nothing has come from the scheduler of {{ $labels.service_namespace }} for ten minutes.

  - name: jgm-collector
    rules:
      - alert: JgmCollectorDown
        expr: up{job="jgm-collector"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The collector at {{ $labels.instance }} does not answer.

      - alert: JgmCollectorBehind
        expr: max by (instance) (otelcol_jgm_file_lag{job="jgm-collector"}) > 600
        labels: {severity: warning}
        annotations:
          summary: The collector at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind; a backend may be down or a mount hung.

      - alert: JgmLinesRefused
        expr: sum by (instance) (increase(otelcol_jgm_file_refused_lines{job="jgm-collector"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A backend has refused lines from the collector at {{ $labels.instance }}, whose log says why.
