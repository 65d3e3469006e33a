# A stock Collector's way of reading jgm's files, tuned so that it loses nothing.
receivers:
  file_log:
    include: ["${env:JGM_DIRS}/runs/*/*/*/*.jsonl"]
    start_at: beginning
    storage: file_storage
    poll_interval: ${env:JGM_POLL:-2s}
    force_flush_period: 0
    max_log_size: 4MiB
    include_file_name: false
    retry_on_failure: {enabled: true, max_elapsed_time: 0}

connectors:
  otlp_json:

exporters:
  otlp_http:
    endpoint: ${env:JGM_OTLP_ENDPOINT}
    compression_params: {level: 1}
    retry_on_failure: {max_elapsed_time: 0}
    # The connector passes on one line at a time, and hides errors: so batches are made in a queue on disk.
    sending_queue:
      storage: file_storage
      block_on_overflow: true
      num_consumers: 1
      queue_size: 10000
      batch: {flush_timeout: 200ms, min_size: 8192, sizer: items}

extensions:
  file_storage:
    directory: ${env:JGM_STATE_DIR}

service:
  extensions: [file_storage]
  telemetry:
    metrics: {level: none}
  pipelines:
    logs/files: {receivers: [file_log], exporters: [otlp_json]}
    logs: {receivers: [otlp_json], exporters: [otlp_http]}
    metrics: {receivers: [otlp_json], exporters: [otlp_http]}
    traces: {receivers: [otlp_json], exporters: [otlp_http]}
