# These rules assume that the scrape job is named larder.
groups:
  - name: larder
    rules:
      - alert: LarderCacheStale
        expr: max by (dataset) (larder_cache_stale) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dataset }} is older than its alert_after"
          description: "`larder status {{ $labels.dataset }}` shows the cause."

      - alert: LarderCacheFailing
        expr: max by (dataset) (larder_cache_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.dataset }} are failing"
          description: "The last good version still serves. `larder runs {{ $labels.dataset }}` has the error."

      - alert: LarderSourceDown
        expr: max by (source) (larder_source_breaker_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} is unreachable"

      - alert: LarderProcessDown
        expr: up{job="larder"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      # The first two alerts cannot fire when their metrics are absent.
      - alert: LarderCachesUnknown
        expr: absent(larder_cache_stale)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No server reports any cache
