# A compute node's collector, run as root: it samples every job there, wrapped or not.
#
#   JGM_OTLP_ENDPOINT=http://backend:4318 jgm-collector --config node.yaml
#
# Samples come from no file that could be read again, so they wait out an outage
# in a queue on disk. One consumer keeps them in order.

receivers:
  jgm_file:
    node:
      enabled: true
      interval: 15s
      dir: "${env:JGM_SITE_DIR:-}" # if set, run directories for `jgm show` are written there

exporters:
  otlp_http:
    endpoint: ${env:JGM_OTLP_ENDPOINT:-http://127.0.0.1:4318}
    sending_queue:
      storage: file_storage
      num_consumers: 1
      sizer: bytes
      queue_size: 268435456
    retry_on_failure:
      initial_interval: 1s
      max_interval: 30s
      max_elapsed_time: 0 # for as long as it takes

extensions:
  file_storage:
    directory: ${env:JGM_STATE_DIR:-/var/lib/jgm-node-collector} # on a local disk
    create_directory: true
    fsync: true # or a power cut can damage the database
    recreate: true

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
                port: ${env:JGM_METRICS_PORT:-8889}
  pipelines:
    metrics:
      receivers: [jgm_file]
      exporters: [otlp_http]
