# Also a rule file for a plain Prometheus. None is critical, since agents run on without us.
# Each rule drops the labels of the pod, so that a change of leader does not start its wait again.
# `increase` cannot see a counter that is above 0 at its first scrape, so the rules for single events
# also look for a series that is new.
groups:
  - name: smart-router
    rules:
      - alert: SmartRouterOperatorDown
        expr: absent(smart_router_operator_stalled_watches == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator is down or its watches have stalled.
          description: Nothing is promoted or withdrawn, and new pods may get no sidecar.
      - alert: SmartRouterOperatorStalled
        expr: >-
          (max by (job) (smart_router_operator_stalled_watches) > 0 or min by (job) (smart_router_operator_ready) == 0)
          unless max by (job) (smart_router_operator_missing_rights) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of the operator is not ready, or no longer hears of changes.
          description: Its log says which watch has stopped, and why.
      - alert: SmartRouterReconcileErrors
        expr: sum by (job) (rate(smart_router_operator_reconcile_errors_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to reconcile an app.
          description: Its log names the app and the cause.
      - alert: SmartRouterNeedsAttention
        # The types that it leaves out have alerts of their own, and the reasons repeat another type.
        expr: >-
          max by (namespace, app, type) (smart_router_operator_trouble{
            type!~"NotRecording|PodsRefused|InjectionPaused|OperatorForbidden",
            reason!~"NotServing|PodsRefused"
          }) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} has the condition {{ $labels.type }}."
          description: "Run: smart-router doctor {{ $labels.app }} -n {{ $labels.namespace }}"
      - alert: SmartRouterWithdrawal
        expr: >-
          sum by (namespace, app) (
            increase(smart_router_operator_withdrawals_total[1h]) > 0
            or max_over_time(smart_router_operator_withdrawals_total[1h])
              unless max_over_time(smart_router_operator_withdrawals_total[1h] offset 1h)
          ) > 0
        labels: {severity: info}
        annotations:
          summary: "The watchdog withdrew a generation of {{ $labels.namespace }}/{{ $labels.app }}."
          description: "Run: smart-router status {{ $labels.app }} -n {{ $labels.namespace }}"
      - alert: SmartRouterExpiring
        expr: max by (namespace, app) (smart_router_operator_expires_timestamp_seconds) - time() < 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} stops routing within three days."
          description: Its generation expires, and no retrain has replaced or confirmed it.
      - alert: SmartRouterFailingOpen
        # The sidecar counts its own answers. The plugin and the proxy count when none came in time.
        expr: >-
          sum by (namespace, app) (
            rate(smart_router_decisions_total{reason="fail-open"}[10m])
            or rate(smart_router_plugin_events_total{event="fail_open"}[10m])
          ) / sum by (namespace, app) (
            rate(smart_router_decisions_total[10m])
            or rate(smart_router_plugin_events_total{event="fail_open"}[10m])
          ) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the decisions of {{ $labels.namespace }}/{{ $labels.app }} fail open."
          description: Those sessions get the full list. smart_router_fail_open_total has the cause, or else the agent's log does.
      - alert: SmartRouterStoreDown
        expr: >-
          max by (namespace, app) (
            smart_router_operator_trouble{type="NotRecording", reason="StoreDown"}
            or smart_router_not_recording{cause="store-down"}
          ) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} is not recording, because the store does not answer."
          description: Check that the store's Deployment has a ready pod. History waits in each sidecar's memory.
      - alert: SmartRouterStoreFull
        expr: >-
          max by (namespace, app) (
            smart_router_operator_trouble{type="NotRecording", reason="StoreFull"}
            or smart_router_not_recording{cause="store-full"}
          ) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} is not recording, because the store's disk is full."
          description: Enlarge its volume, or lower history.retentionDays.
      - alert: SmartRouterStoreQuota
        expr: >-
          max by (namespace, app) (
            smart_router_operator_trouble{type="NotRecording", reason="StoreQuota"}
            or smart_router_not_recording{cause="store-quota"}
          ) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} is not recording, because its namespace has filled its quota."
          description: Raise the chart's store.namespaceQuota, or lower history.retentionDays.
      - alert: SmartRouterNotRecording
        expr: >-
          max by (namespace, app) (
            smart_router_operator_trouble{type="NotRecording", reason!~"StoreDown|StoreFull|StoreQuota"}
            or smart_router_not_recording{cause="store-refused"}
          ) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} is not recording: the store refuses its writes, or its pods have no sidecar."
          description: "Run: smart-router doctor {{ $labels.app }} -n {{ $labels.namespace }}"
      - alert: SmartRouterSidecarCrashed
        expr: >-
          sum by (namespace, app) (
            increase(smart_router_crashes_total[1h]) > 0
            or max_over_time(smart_router_crashes_total[1h])
              unless max_over_time(smart_router_crashes_total[1h] offset 1h)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A sidecar's server of {{ $labels.namespace }}/{{ $labels.app }} crashed."
          description: It was started again. smart_router_history_lost_total counts the history that it lost.
      - alert: SmartRouterSidecarsSilent
        # A server that crashes as it starts cannot report its crashes.
        expr: >-
          max by (namespace, app) (smart_router_operator_pods{state="unknown"}) > 0
          unless on (namespace, app) (smart_router_operator_pods{state=~"serving|other"} > 0 or smart_router_crashes_total)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No sidecar of {{ $labels.namespace }}/{{ $labels.app }} answers."
          description: Their server keeps crashing, or a NetworkPolicy closes their status port. Read a sidecar's log.
      - alert: SmartRouterHistoryDropped
        expr: >-
          sum by (namespace, app) (
            increase(smart_router_history_dropped_total[1h]) > 0
            or max_over_time(smart_router_history_dropped_total[1h])
              unless max_over_time(smart_router_history_dropped_total[1h] offset 1h)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} has lost history, so the watchdog sees fewer sessions than there were."
          description: "Run: smart-router doctor {{ $labels.app }} -n {{ $labels.namespace }}"
      - alert: SmartRouterPodsRefused
        expr: max by (namespace, app, reason) (smart_router_operator_trouble{type="PodsRefused"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Kubernetes refuses the pods of {{ $labels.namespace }}/{{ $labels.app }} ({{ $labels.reason }})."
          description: "Run: smart-router doctor {{ $labels.app }} -n {{ $labels.namespace }}"
      - alert: SmartRouterRestartPolicyStripped
        # The pause ends after five minutes, but the pods that it let through still have no sidecar.
        expr: >-
          max by (namespace, app) (max_over_time(smart_router_operator_trouble{reason="RestartPolicyStripped"}[1h]))
          and on (namespace, app) smart_router_operator_trouble{type=~"InjectionPaused|SidecarsFailing|SidecarsMissing"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Another webhook strips restartPolicy from the sidecar of {{ $labels.namespace }}/{{ $labels.app }}."
          description: Upgrade that webhook, which does not know native sidecars. The app is not routed until then.
      - alert: SmartRouterInjectionPaused
        # Pods that are still refused during the pause may not fit without the sidecar either.
        expr: >-
          max by (namespace, app, reason) (
            smart_router_operator_trouble{type="InjectionPaused", reason!="RestartPolicyStripped"}
          ) unless on (namespace, app) smart_router_operator_trouble{type="PodsRefused"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.app }} gets no sidecar for now, because ours kept its pods from starting ({{ $labels.reason }})."
          description: "Run: smart-router doctor {{ $labels.app }} -n {{ $labels.namespace }}"
      - alert: SmartRouterOperatorForbidden
        expr: max by (job) (smart_router_operator_missing_rights) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The operator lacks some of its RBAC rights.
          description: Its log names them. Run helm upgrade to make its roles again.
      - alert: SmartRouterOperatorHasNoLeader
        expr: >-
          sum by (job) (smart_router_operator_leader) == 0
          unless max by (job) (smart_router_operator_missing_rights) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The operator has no leader.
          description: No replica holds the Lease, so nothing is promoted or withdrawn.
