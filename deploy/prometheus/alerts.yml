# For one log, scraped as job "streamrank".
groups:
  - name: streamrank
    rules:
      - alert: StreamrankDown
        expr: up{job="streamrank"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the reader's token."

      - alert: StreamrankNoWorker
        expr: absent(streamrank_lag_records)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No worker has caught up with a partition, so no ranking is being published.

      # The other gauges stand still while the log is out of reach. The probes do not.
      - alert: StreamrankNotReady
        expr: rate(streamrank_http_requests_total{route="readyz", status="503"}[2m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the log, or has not caught up with it."

      - alert: StreamrankLagging
        expr: max by (partition) (streamrank_lag_records) > 30000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} is {{ $value | humanize }} records behind."

      - alert: StreamrankFitFailing
        expr: sum(increase(streamrank_fit_failures_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A board could not be ranked. The `error` of its ranking says why.

      - alert: StreamrankSlowFits
        expr: histogram_quantile(0.9, sum by (le) (rate(streamrank_fit_seconds_bucket[10m]))) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Fitting takes over 20 s, and rankings are at least that stale.

      - alert: StreamrankRejecting
        expr: sum(increase(streamrank_rejects_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records were not counted. The rejects topic has the reason for each.

      # One repair after a paused worker wakes is normal.
      - alert: StreamrankSecondWriter
        expr: sum(increase(streamrank_repairs_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Something other than the owner keeps writing to the output topics.

      - alert: StreamrankHttpErrors
        expr: |
          sum(rate(streamrank_http_requests_total{route!~"healthz|readyz|get_metrics", status=~"5.."}[5m]))
            / sum(rate(streamrank_http_requests_total{route!~"healthz|readyz|get_metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of HTTP requests fail."
