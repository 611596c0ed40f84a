# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a cache that stays stale alerts once for all servers, and one that recovers does not
    interval: 1m
    input_series:
      - {series: 'larder_cache_stale{dataset="orders", instance="a"}', values: 0 1+0x10}
      - {series: 'larder_cache_stale{dataset="orders", instance="b"}', values: 0 1+0x10}
      - {series: 'larder_cache_stale{dataset="events", instance="a"}', values: 0 1 1 1 0+0x7}
    alert_rule_test:
      - {eval_time: 5m, alertname: LarderCacheStale}
      - {eval_time: 10m, alertname: LarderCachesUnknown}
      - eval_time: 6m
        alertname: LarderCacheStale
        exp_alerts:
          - exp_labels: {dataset: orders, severity: critical}
            exp_annotations: {summary: orders is older than its alert_after, description: "`larder status orders` shows the cause."}

  - name: a failure followed by a successful retry does not alert
    interval: 1m
    input_series:
      - {series: 'larder_cache_failing{dataset="orders"}', values: 1+0x20}
      - {series: 'larder_cache_failing{dataset="events"}', values: 1+0x4 0+0x15}
      - {series: 'larder_source_breaker_open{source="shop", instance="a"}', values: 0+0x20}
      - {series: 'larder_source_breaker_open{source="shop", instance="b"}', values: 1+0x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: LarderCacheFailing
        exp_alerts:
          - exp_labels: {dataset: orders, severity: warning}
            exp_annotations:
              summary: Runs of orders are failing
              description: "The last good version still serves. `larder runs orders` has the error."
      - eval_time: 6m
        alertname: LarderSourceDown
        exp_alerts:
          - exp_labels: {source: shop, severity: warning}
            exp_annotations: {summary: The source shop is unreachable}

  - name: silence alerts
    interval: 1m
    input_series:
      - {series: 'up{job="larder", instance="a"}', values: 1 0+0x10}
      - {series: 'larder_cache_stale{dataset="orders"}', values: 0 stale}
    alert_rule_test:
      - eval_time: 7m
        alertname: LarderProcessDown
        exp_alerts:
          - exp_labels: {job: larder, instance: a, severity: warning}
            exp_annotations: {summary: a cannot be scraped}
      - eval_time: 7m
        alertname: LarderCachesUnknown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No server reports any cache}
