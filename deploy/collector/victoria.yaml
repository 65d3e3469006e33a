# Metrics to VictoriaMetrics and logs to VictoriaLogs. Give VictoriaMetrics
# -opentelemetry.usePrometheusNaming, since the dashboards use those names.
#
#   jgm-collector --config site.yaml --config only.yaml --config victoria.yaml

exporters:
  otlp_http:
    metrics_endpoint: ${env:JGM_VICTORIA_METRICS_URL:-http://127.0.0.1:8428}/opentelemetry/v1/metrics
    # A stream for each user. The default, one for each writer, makes millions.
    logs_endpoint: ${env:JGM_VICTORIA_LOGS_URL:-http://127.0.0.1:9428}/insert/opentelemetry/v1/logs?_stream_fields=service.namespace,user.name

service:
  pipelines:
    logs:
      exporters: [otlp_http]
    metrics:
      exporters: [otlp_http]
