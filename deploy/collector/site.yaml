# A site's collector: every user's runs and the scheduler's view, sent to one OTLP/HTTP endpoint.
#
#   JGM_OTLP_ENDPOINT=http://backend:4318 jgm-collector --config site.yaml
#
# The files are the queue. A cursor moves only when the backend has answered, so
# nothing is lost as long as nothing in a pipeline answers for it: add no batch
# processor and no sending queue. The receiver makes the batches.

receivers:
  jgm_file:
    dirs: ["${env:JGM_DIRS:-/shared/jgm/*}"]
    storage: file_storage
    poll_interval: 2s
    scheduler:
      type: auto
      interval: 30s

exporters:
  otlp_http:
    endpoint: ${env:JGM_OTLP_ENDPOINT:-http://127.0.0.1:4318}
    compression_params: {level: 1}
    sending_queue:
      enabled: false
    retry_on_failure:
      initial_interval: 1s
      max_interval: 30s
      max_elapsed_time: 0 # for as long as it takes

extensions:
  file_storage:
    directory: ${env:JGM_STATE_DIR:-/var/lib/jgm-collector} # on a local disk
    create_directory: true
    recreate: true # a damaged database is set aside, and the files are sent again

service:
  extensions: [file_storage]
  telemetry:
    logs:
      disable_zap_resource: true
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 127.0.0.1
                port: ${env:JGM_METRICS_PORT:-8888}
  pipelines:
    logs:
      receivers: [jgm_file]
      exporters: [otlp_http]
    metrics:
      receivers: [jgm_file]
      exporters: [otlp_http]
    traces:
      receivers: [jgm_file]
      exporters: [otlp_http]
