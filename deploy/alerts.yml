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
          description: If the node has crashed, start it again on the same data directory, which holds its unflushed visits.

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
          description: A lone node serves only the spaces in its memory, and a cluster node serves none.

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
          description: A visit waits for the journal's disk, and the first use of a space waits for Postgres.

      - alert: FootprintsSpaceLimitReached
        expr: sum by (job) (rate(footprints_visits_refused_total{reason="space_limit"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} visits a second are refused by the space limit"
          description: If the traffic is real, raise --space-limit.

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
          summary: "{{ $labels.instance }} holds a write that has waited {{ $value | humanizeDuration }} for Postgres"
          description: Until it is flushed, the node's disk has the only copy.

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
          summary: A node is gone, and its last visits may be missing from reads
          description: Serve its data directory again, or run footprints drain --data-dir on it. /status names the node.

      - alert: FootprintsDatabaseRestored
        expr: footprints_database_restored == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} found that the database has gone back in time"
          description: Removals, blocks and erasures made since the backup are undone. Repeat them.
