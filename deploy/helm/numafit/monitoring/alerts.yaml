# Every replica watches the whole cluster, so figures about the cluster take `max`, not `sum`.
groups:
  - name: numafit
    rules:
      - alert: NumafitDown
        expr: absent(numafit_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No numafit is ready, so its scheduler places no pods. Read its log.
      - alert: NumafitWatchStale
        expr: numafit_watch_stale == 1 or numafit_watch_alive == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: numafit's view of {{ $labels.resource }} is stale. Its /readyz gives the cause.
      - alert: NumafitResourceMissing
        expr: max by (resource) (numafit_watch_missing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: numafit cannot list {{ $labels.resource }}. Run numafit doctor.
      - alert: NumafitPodsRefusedForLong
        expr: max(numafit_longest_wait_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has been refused for over 15 minutes. Run numafit explain on it.
      - alert: NumafitGangWaitsForLong
        expr: max(numafit_longest_gang_wait_seconds) > 3600
        for: 1m
        labels: {severity: info}
        annotations:
          summary: A gang has waited for over an hour. numafit_gang_members names it.
      - alert: NumafitGangInvalid
        expr: max(numafit_waiting_gangs{code="GangInvalid"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gang has a bad size, and will never start. Its pods' messages say why.
      - alert: NumafitGangTimedOut
        expr: sum(increase(numafit_gang_attempts_total{result="timed_out"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: A gang is too large to be placed within the scheduler's httpTimeout. Raise that.
      - alert: NumafitEvictionsFailing
        expr: sum(increase(numafit_evictions_total{result=~"refused|failed"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: The API server does not take numafit's evictions. Read numafit's log.
      - alert: NumafitKubeletRefusedPod
        expr: max by (reason) (increase(numafit_kubelet_refusals_total{verdict="yes"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A kubelet gave {{ $labels.reason }} after numafit's yes. Run numafit doctor.
      - alert: NumafitTopologyBehind
        expr: max(numafit_longest_topology_lag_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An NRT is over 10 minutes behind its pods. Check the exporter on that node.
      - alert: NumafitTopologyMismatch
        expr: max by (kind) (numafit_mismatched_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An NRT disagrees with its pods in its {{ $labels.kind }}. Run numafit doctor.
      - alert: NumafitFaults
        expr: max by (part) (increase(numafit_faults_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: numafit has caught a fault of its own ({{ $labels.part }}). Its log has the trace.
      - alert: NumafitMalformedObjects
        expr: max by (kind) (numafit_malformed_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: numafit cannot read a {{ $labels.kind }}. Its log names the object and the field.
      - alert: NumafitRequestErrors
        expr: |
          sum by (verb) (rate(numafit_request_errors_total[5m]))
            / sum by (verb) (rate(numafit_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of {{ $labels.verb }} calls end in an error. Read numafit's log.
      - alert: NumafitBindingsFailing
        expr: |
          sum(rate(numafit_binds_total{result=~"failed|unknown"}[5m]))
            / sum(rate(numafit_binds_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server does not take over 20% of numafit's Bindings. Read numafit's log.
      - alert: NumafitSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le) (rate(numafit_request_duration_seconds_bucket{verb="filter"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One filter call in 100 takes over a second. Check that numafit has enough CPU.
      - alert: NumafitAgentStateUnused
        expr: max by (state) (numafit_agent_nodes{state=~"stale|unusable"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An agent's state is {{ $labels.state }}, so its node is inferred. Run numafit doctor.
      - alert: NumafitAgentStoodDown
        # Some exporters remove the agent's note from the NRT, and then only the agent knows.
        expr: max(numafit_agent_nodes{state="stood_down"} or numafit_agent_stood_down) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An agent has stood down for another exporter. Run only one of them on each node.
      - alert: NumafitAgentPartial
        expr: max by (part) (numafit_agent_missing) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: An agent cannot read its kubelet's {{ $labels.part }}. Run numafit doctor.
      - alert: NumafitAgentFailing
        # It tries again each second, so this is a tenth of the time.
        expr: max(rate(numafit_agent_failures_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent keeps failing to read its kubelet or to write its NRT. Read its log.
      - alert: NumafitPredictionsWrong
        # Under the other policies the kubelet picks devices at random.
        expr: |
          sum(increase(numafit_predictions_total{result="wrong",policy=~"single-numa-node|restricted"}[1h]))
            / sum(increase(numafit_predictions_total{policy=~"single-numa-node|restricted"}[1h])) > 0.1
          and max(increase(numafit_predictions_total{result="wrong",policy=~"single-numa-node|restricted"}[1h])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of pods got other zones than numafit predicted. Run numafit doctor.
