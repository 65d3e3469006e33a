# Loads the dashboards from where docs/backends.md says to copy them.
apiVersion: 1
providers:
  - name: jgm
    folder: jgm
    type: file
    options:
      path: /var/lib/grafana/dashboards/jgm
