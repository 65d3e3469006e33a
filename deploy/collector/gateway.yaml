# A gateway between a site's collectors and its backend: the one place that holds
# the backend's address and credentials.
#
#   JGM_GATEWAY_ADDRESS=0.0.0.0:4318 JGM_GATEWAY_TOKEN=... JGM_OTLP_ENDPOINT=http://backend:4318 \
#     jgm-collector --config gateway.yaml
#
# It keeps nothing. The backend's answer goes back to the sender, which has the
# data and tries again, so any number of gateways can stand behind one address.

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:JGM_GATEWAY_ADDRESS:-127.0.0.1:4318}
        auth: # or any user could send records in another's name
          authenticator: bearertokenauth

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  otlp_http:
    endpoint: ${env:JGM_OTLP_ENDPOINT}
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

extensions:
  bearertokenauth:
    token: ${env:JGM_GATEWAY_TOKEN}

service:
  extensions: [bearertokenauth]
  telemetry:
    logs:
      disable_zap_resource: true
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 127.0.0.1
                port: ${env:JGM_METRICS_PORT:-8890}
  pipelines:
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
