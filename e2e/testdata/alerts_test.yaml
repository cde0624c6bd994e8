# For `promtool test rules`. Of two jobs, one loses its instances in turn, and the other has no scheduler.
rule_files: [../../infra/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'breakwater_store_up{job="live", instance="a"}', values: 1+0x4 stale }
      - { series: 'breakwater_store_up{job="live", instance="b"}', values: 1+0x14 stale }
      - { series: 'breakwater_store_up{job="staging", instance="c"}', values: 1+0x30 }
      - { series: 'breakwater_scheduler_up{job="live", instance="b"}', values: 1+0x14 stale }
      - { series: 'breakwater_scheduler_up{job="staging", instance="c"}', values: 0+0x30 }
    alert_rule_test:
      - { alertname: BreakwaterDown, eval_time: 12m, exp_alerts: [] }
      - alertname: BreakwaterDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: live, severity: critical }
            exp_annotations: { summary: "No instance of live can be scraped. The gateway is down, or the viewer token is wrong." }
      - alertname: BreakwaterSchedulerStopped
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: staging, severity: warning }
            exp_annotations: { summary: "staging has no running scheduler, so nothing is checked or refreshed." }
