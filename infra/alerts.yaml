# Prometheus alert rules. Every instance reports the same verdicts, so rules on verdicts take the maximum over instances.
groups:
  - name: breakwater
    rules:
      - alert: BreakwaterUpstreamUnhealthy
        expr: max by (upstream) (breakwater_upstream_health{level="unhealthy"}) == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.upstream }} is unhealthy. `breakwater status {{ $labels.upstream }}` says what to do."
      - alert: BreakwaterUpstreamDegraded
        expr: max by (upstream) (breakwater_upstream_health{level="degraded"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.upstream }} is degraded. `breakwater status {{ $labels.upstream }}` says what to do."
      - alert: BreakwaterCallsFailing
        expr: |
          sum by (upstream) (rate(breakwater_calls_total{outcome=~"unreachable|timeout|upstream_error|circuit_open|store_away"}[5m]))
            / sum by (upstream) (rate(breakwater_calls_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.upstream }} fail."
      - alert: BreakwaterOverloaded
        expr: sum by (upstream, limit) (rate(breakwater_overloaded_total[5m])) > 0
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
        expr: max(breakwater_scheduler_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No scheduler is running, so nothing is checked or refreshed.
      - alert: BreakwaterConfigBroken
        expr: breakwater_config_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use all of its config file. `breakwater status` says why."
