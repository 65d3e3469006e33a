# Metrics to Prometheus, which needs the settings in ../prometheus/prometheus.yml.
#
#   jgm-collector --config site.yaml --config only.yaml --config prometheus.yaml

exporters:
  otlp_http:
    metrics_endpoint: ${env:JGM_PROMETHEUS_URL:-http://127.0.0.1:9090}/api/v1/otlp/v1/metrics

service:
  pipelines:
    metrics:
      exporters: [otlp_http]
