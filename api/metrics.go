package api

import (
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"footprints/actors"
	"footprints/internal/visit"
)

// Labels only ever hold route patterns and fixed words, never an id.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	recorded prometheus.Counter
	refused  *prometheus.CounterVec
}

func newMetrics(node *actors.Node) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "footprints_http_requests_total", Help: "Requests answered.",
		}, []string{"method", "route", "status"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "footprints_http_request_seconds", Help: "Time to answer a request.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
		}, []string{"method", "route"}),
		recorded: prometheus.NewCounter(prometheus.CounterOpts{Name: "footprints_visits_recorded_total", Help: "Visits recorded."}),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "footprints_visits_refused_total", Help: "Visits not recorded, by reason.",
		}, []string{"reason"}),
	}
	m.registry.MustRegister(m.requests, m.seconds, m.recorded, m.refused, nodeCollector(node),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Metrics serves the Prometheus text alone, with no key.
func (s *Server) Metrics() http.Handler {
	return promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// observer returns what counts one route's requests. It looks up its labels only when the status differs from the last.
func (m *metrics) observer(method, route string) func(status int, took time.Duration) {
	type statusCounter struct {
		status int
		prometheus.Counter
	}
	var last atomic.Pointer[statusCounter]
	seconds := sync.OnceValue(func() prometheus.Observer { return m.seconds.WithLabelValues(method, route) })
	return func(status int, took time.Duration) {
		counter := last.Load()
		if counter == nil || counter.status != status {
			counter = &statusCounter{status, m.requests.WithLabelValues(method, route, strconv.Itoa(status))}
			last.Store(counter)
		}
		counter.Inc()
		seconds().Observe(took.Seconds())
	}
}

func (m *metrics) countVisits(results []visit.Result) {
	recorded := 0
	for i := range results {
		switch r := &results[i]; {
		case r.Outcome == visit.Recorded:
			recorded++
		case r.Limited():
			m.refused.WithLabelValues(scopeOf(r) + "_limit").Inc()
		default:
			m.refused.WithLabelValues(r.Reason()).Inc()
		}
	}
	m.recorded.Add(float64(recorded))
}

func nodeCollector(node *actors.Node) prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		report := func(kind prometheus.ValueType, name, help string, value float64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("footprints_"+name, help, nil, nil), kind, value)
		}
		const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
		is := map[bool]float64{true: 1}
		s := node.Status()
		report(gauge, "ready", "1 while the node can serve.", is[s.Ready])
		report(gauge, "postgres_up", "1 if the latest renewal of the leases reached Postgres.", is[s.PostgresUp])
		report(gauge, "database_restored", "1 if the database has gone back in time since the node started.", is[!s.RestoredAt.IsZero()])
		report(gauge, "active_spaces", "Spaces in memory.", float64(s.Spaces))
		report(gauge, "space_bytes", "Estimated memory of the active spaces.", float64(s.SpaceBytes))
		report(gauge, "space_max_bytes", "Memory of the active spaces at which the coldest are evicted.", float64(s.MaxSpaceBytes))
		report(counter, "activations_total", "Spaces loaded from Postgres.", float64(s.Activations))
		report(counter, "evictions_total", "Spaces that left memory, for idleness or for room.", float64(s.Evictions))
		report(gauge, "oldest_unflushed_seconds", "Age of the oldest write that Postgres does not have.", s.Backlog.Age.Seconds())
		report(gauge, "journal_bytes", "Size of the unflushed writes.", float64(s.Backlog.Bytes))
		report(gauge, "journal_fullness_ratio", "Visits are refused when this reaches 1.", float64(s.Backlog.Bytes)/float64(s.Backlog.MaxBytes))
		report(counter, "flushes_total", "Flushes that had something to write.", float64(s.Backlog.Flushes))
		report(counter, "flush_failures_total", "Flushes that failed.", float64(s.Backlog.Failures))
		report(counter, "flush_seconds_total", "Time spent flushing.", s.Backlog.FlushTime.Seconds())
		report(gauge, "cluster_members", "Live nodes.", float64(len(s.Members)))
		report(gauge, "unclean_journals", "Nodes that are gone without having flushed.", float64(len(s.Unclean)))
		report(gauge, "unowned_partitions", "Partitions that no live node holds.", float64(s.Unowned))
	})
}
