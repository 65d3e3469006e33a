# Sends only the signals that the backend files after this one take, and drops the rest.
#
#   jgm-collector --config site.yaml --config only.yaml --config prometheus.yaml

exporters:
  nop:

service:
  pipelines:
    logs:
      exporters: [nop]
    metrics:
      exporters: [nop]
    traces:
      exporters: [nop]
