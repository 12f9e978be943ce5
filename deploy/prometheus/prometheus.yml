global:
  scrape_interval: 5s

scrape_configs:
  - job_name: fewhop
    static_configs:
      # The last is down unless the gpu profile runs.
      - targets: ["student:8000", "teacher:8000", "gpu:8000"]
