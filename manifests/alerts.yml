# Scrape every process as the job `driftgate`, with DRIFTGATE_METRICS_TOKEN as a bearer token.
# Send these alerts by a route that doesn't depend on driftgate.
groups:
- name: driftgate-processes
  rules:
  - alert: DriftgateMissing
    expr: absent(up{job="driftgate"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No driftgate process answers Prometheus.
      next_step: Check that it is running with an [http] table, and that its scrape job is named driftgate and sends DRIFTGATE_METRICS_TOKEN.

  - alert: DriftgateProcessDown
    expr: up{job="driftgate"} == 0 and on (job) up{job="driftgate"} == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} doesn't answer, though other driftgate processes do."
      next_step: Read its log. A mistake in the configuration stops start-up, and the log names the key. If it is up, check its DRIFTGATE_METRICS_TOKEN.

  - alert: DriftgateDatabaseUnreachable
    expr: driftgate_ready{check="database"} == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} can't use its database."
      next_step: Check the database, its disk and DRIFTGATE_DATABASE. The alerts on scans, runs and messages need it too.

  - alert: DriftgateChatDisconnected
    expr: driftgate_ready{check!="database"} == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} isn't connected to {{ $labels.check }}."
      next_step: Look in its log for a refused token, then at the platform's status. The CLI can still approve.

  - alert: DriftgateReloadFailed
    expr: driftgate_reload_failed == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} couldn't reload its configuration."
      next_step: Mend what `driftgate doctor` finds and reload again, before anything restarts it.

  - alert: DriftgateQueueFailing
    expr: driftgate_queue_failing == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} can't read events from {{ $labels.queue }}, so drift waits for a scan and has no author."
      next_step: Say `status` to see the queue's error. The events wait in the queue meanwhile.

# Every process reports these from the database, so `max` makes one alert of them.
- name: driftgate-work
  rules:
  - alert: DriftgateNoWorker
    expr: max by (environment) (driftgate_workers) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.environment }} has no worker, so nothing there is scanned or fixed."
      next_step: Start `driftgate serve --worker-only --environment {{ $labels.environment }}`, or read why it stopped.

  - alert: DriftgateScansBehind
    expr: max by (environment) (driftgate_scans_overdue) >= 10
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Scans in {{ $labels.environment }} are falling behind, and {{ $value }} are overdue.
      next_step: Add a worker, raise `concurrency` or scan less often. Until then, new drift is found late.

  - alert: DriftgateScanOverdue
    # A backlog gets the alert above, and not one for each target.
    expr: |
      max by (environment, target) (driftgate_scan_overdue_seconds) > 900
      unless on (environment) max by (environment) (driftgate_scans_overdue) >= 10
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The scan of {{ $labels.target }} is {{ $value | humanizeDuration }} late.
      next_step: Check that {{ $labels.environment }} has a worker. If that is busy, raise `concurrency` or scan less often.

  - alert: DriftgateScanFailing
    expr: max by (environment, target) (driftgate_scan_failing) == 1
    for: 45m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }} can't be scanned, so new drift there isn't seen."
      next_step: Say `scan {{ $labels.target }}` to see the tool's error.

  - alert: DriftgateEventsWaiting
    expr: max by (environment) (driftgate_event_lag_seconds) > 900
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A change in {{ $labels.environment }} has waited {{ $value | humanizeDuration }} for a look.
      next_step: Say `status` to find a target whose scan fails or that a long run holds. If there is none, raise `concurrency`.

  - alert: DriftgateTargetHeld
    expr: max by (environment, target) (driftgate_target_held) == 1
    labels: {severity: critical}
    annotations:
      summary: A run on {{ $labels.target }} was interrupted, and may have left it half changed.
      next_step: Say `scan {{ $labels.target }}`, release any state lock that is left, then say `unlock {{ $labels.target }}`.

  - alert: DriftgateRunUnsuccessful
    # `max` comes first, so that a run counts even if every process has been replaced since.
    expr: |
      increase(
        (max by (environment, outcome) (driftgate_runs_total{outcome=~"failed|unverified"}))[30m:1m]
      ) > 0
    labels: {severity: warning}
    annotations:
      summary: A run in {{ $labels.environment }} ended {{ $labels.outcome }} in the last half hour.
      next_step: Find it with `history`. `show ID` says what changed.

  - alert: DriftgateMessagesStuck
    expr: max by (channel) (driftgate_outbox_lag_seconds) > 600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Messages for {{ $labels.channel }} have waited {{ $value | humanizeDuration }}.
      next_step: Check that the bot is still in that channel, and that a process has that platform's token.
