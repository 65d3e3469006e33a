# Everything to a vendor that takes OTLP/HTTP with a token. The token goes with
# every request, so do not add another backend's file to this one.
#
#   JGM_OTLP_ENDPOINT=https://otlp.example.com JGM_OTLP_TOKEN=... \
#     jgm-collector --config site.yaml --config vendor.yaml

exporters:
  otlp_http:
    endpoint: ${env:JGM_OTLP_ENDPOINT}
    headers:
      Authorization: Bearer ${env:JGM_OTLP_TOKEN}
