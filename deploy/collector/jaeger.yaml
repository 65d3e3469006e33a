# Traces to Jaeger's OTLP/HTTP port.
#
#   jgm-collector --config site.yaml --config only.yaml --config jaeger.yaml

exporters:
  otlp_http:
    traces_endpoint: ${env:JGM_JAEGER_URL:-http://127.0.0.1:4318}/v1/traces

service:
  pipelines:
    traces:
      exporters: [otlp_http]
