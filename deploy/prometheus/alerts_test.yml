# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: an idle GPU, not a busy one, nor one that worked a moment ago, nor one whose job has ended
    interval: 1m
    input_series:
      - series: hw_gpu_utilization_ratio{jgm_job_id="1", user_name="alice", host_name="n1", hw_id="GPU-a"}
        values: 0x70
      - series: hw_gpu_utilization_ratio{jgm_job_id="1", user_name="alice", host_name="n1", hw_id="GPU-b"}
        values: 0.9x70
      - series: hw_gpu_utilization_ratio{jgm_job_id="2", user_name="bob", host_name="n1", hw_id="GPU-c"}
        values: 0x30 0.5 0x40
      - series: hw_gpu_utilization_ratio{jgm_job_id="3", user_name="bob", host_name="n1", hw_id="GPU-d"}
        values: 0x58
    alert_rule_test:
      - {eval_time: 59m, alertname: JgmGPUIdle, exp_alerts: []}
      - eval_time: 61m
        alertname: JgmGPUIdle
        exp_alerts:
          - exp_labels: {severity: info, jgm_job_id: "1", user_name: alice, host_name: n1, hw_id: GPU-a}
            exp_annotations: {summary: Job 1 of alice has left a GPU on n1 idle for an hour.}

  - name: memory near its limit, and not without one
    interval: 1m
    input_series:
      - series: process_memory_usage_bytes{jgm_job_id="1", user_name="alice", host_name="n1", jgm_usage_scope="job"}
        values: 50x9 95x10
      - series: jgm_memory_limit_bytes{jgm_job_id="1", user_name="alice", host_name="n1"}
        values: 100 _ _ _ 100 _ _ _ 100 _ _ _ 100 _ _ _ 100
      - series: process_memory_usage_bytes{jgm_job_id="2", user_name="bob", host_name="n1", jgm_usage_scope="command"}
        values: 1000x20
    alert_rule_test:
      - {eval_time: 12m, alertname: JgmMemoryNearLimit, exp_alerts: []}
      - eval_time: 16m
        alertname: JgmMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: info, jgm_job_id: "1", user_name: alice, host_name: n1}
            exp_annotations: {summary: Job 1 of alice uses 95% of its memory on n1.}

  - name: a fault in a job's last sample, but no corrected error and no program's Xid
    interval: 1m
    input_series:
      - series: hw_errors_total{host_name="n1", hw_id="GPU-a", error_type="xid_79"}
        values: _x5 1
      - series: hw_errors_total{host_name="n1", hw_id="GPU-b", error_type="ecc_corrected"}
        values: 0+3x20
      - series: hw_errors_total{host_name="n1", hw_id="GPU-b", error_type="ecc_uncorrected"}
        values: 0x20
      - series: hw_errors_total{host_name="n1", hw_id="GPU-b", error_type="xid_31"}
        values: 1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: JgmGPUFault
        exp_alerts:
          - exp_labels: {severity: critical, host_name: n1, hw_id: GPU-a, error_type: xid_79}
            exp_annotations: {summary: GPU-a on n1 reports xid_79.}
      - {eval_time: 40m, alertname: JgmGPUFault, exp_alerts: []}

  - name: a hot card
    interval: 1m
    input_series:
      - series: hw_temperature_celsius{host_name="n1", hw_id="GPU-a"}
        values: 90 _ _ _ 90 _ _ _ 90 _ _ _ 90
      - series: hw_temperature_celsius{host_name="n1", hw_id="GPU-b"}
        values: 75x10 90 75x10
    alert_rule_test:
      - eval_time: 11m
        alertname: JgmGPUHot
        exp_alerts:
          - exp_labels: {severity: warning, host_name: n1, hw_id: GPU-a}
            exp_annotations: {summary: GPU-a on n1 is at 90 °C.}

  - name: a node that is down until it comes back
    interval: 1m
    input_series:
      - series: jgm_node_status{jgm_node_name="n1", jgm_node_state="down"}
        values: 1x15
      - series: jgm_node_status{jgm_node_name="n1", jgm_node_state="idle"}
        values: _x16 1x10
    alert_rule_test:
      - eval_time: 11m
        alertname: JgmNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, jgm_node_name: n1}
            exp_annotations: {summary: Node n1 is down.}
      - {eval_time: 18m, alertname: JgmNodeDown, exp_alerts: []}

  - name: long waits
    interval: 1m
    input_series:
      - series: jgm_queue_wait_median_seconds{jgm_job_partition="gpu"}
        values: 90000x40
      - series: jgm_queue_wait_median_seconds{jgm_job_partition="cpu"}
        values: 600x40
    alert_rule_test:
      - eval_time: 31m
        alertname: JgmLongQueue
        exp_alerts:
          - exp_labels: {severity: info, jgm_job_partition: gpu}
            exp_annotations: {summary: Half the jobs running in gpu had waited 1d 1h 0m 0s or more.}

  - name: one of two schedulers falls silent
    interval: 1m
    input_series:
      - series: jgm_cluster_nodes{service_namespace="a", jgm_node_state="idle"}
        values: 4x5
      - series: jgm_cluster_nodes{service_namespace="b", jgm_node_state="idle"}
        values: 4x30
    alert_rule_test:
      - {eval_time: 12m, alertname: JgmSchedulerSilent, exp_alerts: []}
      - eval_time: 16m
        alertname: JgmSchedulerSilent
        exp_alerts:
          - exp_labels: {severity: warning, service_namespace: a}
            exp_annotations: {summary: Nothing has come from the scheduler of a for ten minutes.}

  - name: a collector that is down, but not one that restarts
    interval: 1m
    input_series:
      - series: up{job="jgm-collector", instance="one:8888"}
        values: 1 0x10
      - series: up{job="jgm-collector", instance="two:8888"}
        values: 1x5 0 0 1x5
    alert_rule_test:
      - eval_time: 7m
        alertname: JgmCollectorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: jgm-collector, instance: "one:8888"}
            exp_annotations: {summary: "The collector at one:8888 does not answer."}

  - name: a collector falls behind, and has lines refused
    interval: 1m
    input_series:
      - series: otelcol_jgm_file_lag{job="jgm-collector", instance="one:8888"}
        values: 0+60x15 0x70
      - series: otelcol_jgm_file_refused_lines{job="jgm-collector", instance="one:8888"}
        values: 0x15 3x70
    alert_rule_test:
      - {eval_time: 10m, alertname: JgmCollectorBehind, exp_alerts: []}
      - eval_time: 15m
        alertname: JgmCollectorBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: "one:8888"}
            exp_annotations: {summary: "The collector at one:8888 is 15m 0s behind; a backend may be down or a mount hung."}
      - eval_time: 20m
        alertname: JgmLinesRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: "one:8888"}
            exp_annotations: {summary: "A backend has refused lines from the collector at one:8888, whose log says why."}
      - {eval_time: 80m, alertname: JgmLinesRefused, exp_alerts: []}
