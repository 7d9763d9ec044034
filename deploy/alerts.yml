# Prometheus alert rules. They expect the scrape job to be named "footprints".
# Add this file to rule_files, and check a changed copy with: promtool check rules alerts.yml
groups:
  - name: footprints-serving
    rules:
      - alert: FootprintsNodeDown
        expr: up{job="footprints"} == 0 or absent(up{job="footprints"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Footprints {{ $labels.instance }} cannot be scraped
          description: Start it again. A node with a disk journal needs the same data directory, which holds its unflushed visits.

      - alert: FootprintsNotReady
        expr: footprints_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is running but cannot serve"
          description: It cannot renew its leases. Check its link to Postgres.

      - alert: FootprintsPostgresDown
        expr: footprints_postgres_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres"
          description: A node with a disk journal serves only the spaces in its memory, and any other serves none. A standby does not count.

      - alert: FootprintsPartitionsUnowned
        expr: max by (job) (footprints_unowned_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of 256 partitions have no owner"
          description: Their spaces answer 503. A takeover should take seconds; /status lists the members.

      - alert: FootprintsRequestsFailing
        expr: |
          sum by (job) (rate(footprints_http_requests_total{status=~"5..", route=~"/(spaces|visit|batch).*"}[5m]))
            / sum by (job) (rate(footprints_http_requests_total{route=~"/(spaces|visit|batch).*"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 5xx"
          description: The detail in each answer names the cause, such as overload, a full journal or Postgres.

      # POST /batch and POST /visits answer 200 even when all of their items fail, so the rule above cannot see these two.
      - alert: FootprintsBatchedRequestsFailing
        expr: |
          sum by (job) (rate(footprints_http_batched_requests_total{status=~"5.."}[5m]))
            / sum by (job) (rate(footprints_http_batched_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests in batches get a 5xx"
          description: The detail in each response names the cause.

      - alert: FootprintsVisitsFailing
        expr: |
          sum by (job) (rate(footprints_visits_refused_total{reason=~"unavailable|unknown|internal"}[5m]))
            > 0.01 * sum by (job) (rate(footprints_visits_recorded_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} visits a second fail through no fault of the caller"
          description: They are lost unless the caller sends them again.

      - alert: FootprintsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(footprints_http_request_seconds_bucket{method=~"GET|POST", route=~"/spaces/[^/]+/(visits|visitors)"}[5m]))) > 0.256
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of visits and list reads on {{ $labels.instance }} take over {{ $value | humanizeDuration }}
          description: A visit waits for the journal's sync or commit, and the first use of a space waits for Postgres.

      - alert: FootprintsSpaceLimitReached
        expr: sum by (job) (rate(footprints_visits_refused_total{reason="space_limit"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} visits a second are refused by the space limit"
          description: If the traffic is real, raise --space-limit.

      - alert: FootprintsEventStreamsNearLimit
        expr: footprints_event_streams > 0.9 * footprints_max_event_streams
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize }} event streams open, which is near its limit"
          description: At the limit new streams are refused. Raise --max-memory and the open-file limit, or add a node.

      - alert: FootprintsMemoryTight
        expr: |
          footprints_space_bytes > 0.9 * footprints_space_max_bytes
            and rate(footprints_evictions_total[5m]) * 60 > footprints_active_spaces
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Spaces stay in the memory of {{ $labels.instance }} for under a minute
          description: Each return costs a query. Raise --max-memory, or add a node.

  - name: footprints-data
    rules:
      # Raise the threshold if --flush-interval is over 20s.
      - alert: FootprintsFlushLagging
        expr: footprints_oldest_unflushed_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds a write that has waited {{ $value | humanizeDuration }} for a flush"
          description: Until it is flushed, only the journal has it, and a takeover or a restart has that much more to replay.

      - alert: FootprintsFlushesFailing
        expr: increase(footprints_flush_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Flushes keep failing on {{ $labels.instance }}
          description: The journal keeps the writes, and the node's log has the error.

      - alert: FootprintsJournalFilling
        expr: footprints_journal_fullness_ratio > 0.75
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The journal of {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: When it is full, visits get 503. Postgres is away, or slower than the traffic.

      - alert: FootprintsJournalLeftBehind
        expr: max by (job) (footprints_unclean_journals) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node with a disk journal is gone, and its last visits may be missing from reads
          description: Serve its data directory again, or run footprints drain with --data-dir, or with --lost if the disk is gone. /status names the node.

      - alert: FootprintsDatabaseRestored
        expr: footprints_database_restored == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} found that the database has gone back in time"
          description: It was restored, or failed over to a standby that lagged. The latest removals, blocks, hides, bans and erasures are undone. Repeat them.
