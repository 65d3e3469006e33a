type: jgm_notify
display_name: jgm Notify Exporter
description: Tells people of their jobs' starts, alerts and verdicts, by ntfy, Slack, Telegram, mail or a webhook.
github_project: jobgpumonitor/jgm

status:
  class: exporter
  disable_codecov_badge: true
  stability:
    beta: [logs]
  unsupported_platforms: [darwin, windows]

tests:
  config:
    routes:
      - channels: ["http://127.0.0.1:1/never-sent-to"]
