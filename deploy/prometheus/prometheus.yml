# For a Prometheus in the cluster that runs deploy/kubernetes.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: streamrank
    scrape_interval: 15s
    authorization:
      # The key `reader` of the secret streamrank-tokens.
      credentials_file: /etc/prometheus/streamrank/reader
    dns_sd_configs:
      - names: [streamrank-metrics.streamrank.svc]
        type: A
        port: 8090
