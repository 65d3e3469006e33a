# Drops the series of a job that neither the dashboards nor the alert rules read.
# The files keep them, so jgm show and jgm report lose nothing.
#
#   jgm-collector --config site.yaml ... --config fewer-series.yaml

processors:
  filter/fewer_series:
    metric_conditions:
      - IsMatch(metric.name, "^jgm[.]gpu[.](clock|throttled|process[.]memory|memory[.]busy|power[.]limit)$")
      - IsMatch(metric.name, "^(hw[.]energy|process[.]disk[.]io|process[.]thread[.]count|jgm[.]disk[.].*|jgm[.]memory[.]oom_kills)$")
      - metric.name == "hw.errors" and datapoint.value_int == 0 and datapoint.value_double == 0.0

service:
  pipelines:
    metrics:
      processors: [filter/fewer_series]
