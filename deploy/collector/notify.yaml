# Adds messages to site.yaml: each job's owner hears of its verdict and its alerts.
#
#   JGM_NOTIFY_CHANNEL='smtp://mail.example.org?from=hpc@example.org&to={user}@example.org#verdict,alert' \
#     jgm-collector --config site.yaml --config notify.yaml
#
# exporter/jgmnotifyexporter/README.md shows more routes, and docs/agent.md lists the channels.

exporters:
  jgm_notify:
    storage: file_storage # what was sent, so that a restart sends nothing again
    routes:
      - except: [root]
        channels: ["${env:JGM_NOTIFY_CHANNEL}"]

service:
  pipelines:
    # A pipeline of its own, which other files' lists of exporters leave alone.
    logs/notify:
      receivers: [jgm_file]
      exporters: [jgm_notify]
