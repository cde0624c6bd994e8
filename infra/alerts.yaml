# Prometheus alert rules. Every instance reports the same verdicts, so rules on verdicts take the maximum over a job's instances.
groups:
  - name: breakwater
    rules:
      # The rule finds jobs by their metrics of the last day, so it needs no job name. It also fires for a day after a job is removed.
      - alert: BreakwaterDown
        expr: count by (job) (last_over_time(breakwater_store_up[1d])) unless count by (job) (breakwater_store_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No instance of {{ $labels.job }} can be scraped. The gateway is down, or the viewer token is wrong."
      - alert: BreakwaterUpstreamUnhealthy
        expr: max by (job, upstream) (breakwater_upstream_health{level="unhealthy"}) == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.upstream }} is unhealthy. `breakwater status {{ $labels.upstream }}` says what to do."
      - alert: BreakwaterUpstreamDegraded
        expr: max by (job, upstream) (breakwater_upstream_health{level="degraded"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.upstream }} is degraded. `breakwater status {{ $labels.upstream }}` says what to do."
      - alert: BreakwaterCallsFailing
        expr: |
          sum by (job, upstream) (rate(breakwater_calls_total{outcome=~"unreachable|timeout|upstream_error|circuit_open|store_away"}[5m]))
            / sum by (job, upstream) (rate(breakwater_calls_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.upstream }} fail."
      - alert: BreakwaterOverloaded
        expr: sum by (job, upstream, limit) (rate(breakwater_overloaded_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Calls to {{ $labels.upstream }} keep meeting the limit {{ $labels.limit }}."
      - alert: BreakwaterStoreAway
        expr: breakwater_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read Redis. Existing sessions continue, and new sessions get 503."
      - alert: BreakwaterSchedulerStopped
        expr: max by (job) (breakwater_scheduler_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has no running scheduler, so nothing is checked or refreshed."
      - alert: BreakwaterConfigBroken
        expr: breakwater_config_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use all of its config file. `breakwater status` says why."
