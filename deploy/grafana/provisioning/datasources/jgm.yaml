# Change the addresses to your own. Logs need the plugin victoriametrics-logs-datasource.
apiVersion: 1
datasources:
  - name: jgm metrics
    uid: jgm-metrics
    type: prometheus
    access: proxy
    url: http://127.0.0.1:8428 # VictoriaMetrics; Prometheus listens on 9090
    jsonData:
      timeInterval: 10s
  - name: jgm logs
    uid: jgm-logs
    type: victoriametrics-logs-datasource
    access: proxy
    url: http://127.0.0.1:9428
    jsonData:
      derivedFields:
        - name: Trace
          matcherType: label
          matcherRegex: trace_id
          datasourceUid: jgm-traces
          url: $${__value.raw}
  - name: jgm traces
    uid: jgm-traces
    type: jaeger
    access: proxy
    url: http://127.0.0.1:16686
