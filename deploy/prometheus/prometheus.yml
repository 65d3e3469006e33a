# What Prometheus needs for jgm. Start it with --web.enable-otlp-receiver.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

otlp:
  # Without this, these are only on target_info, and dashboards cannot pick a job.
  promote_resource_attributes:
    - service.name
    - service.namespace
    - host.name
    - user.name
    - jgm.run.id
    - jgm.job.id

storage:
  tsdb:
    # Files are read after the fact, by days when a collector was down. Without
    # a window Prometheus refuses them.
    out_of_order_time_window: 7d

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: jgm-collector
    static_configs:
      - targets: ["127.0.0.1:8888"]
