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

	"footprints/actors/command"
	"footprints/internal/visit"
)

// Labels only ever hold route patterns and fixed words, never an id.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	batched  *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	recorded prometheus.Counter
	refused  *prometheus.CounterVec

	// These caches save Prometheus from formatting and hashing the labels of each request, under a lock that all share.
	requestSeries []byStatus[requestSeries]      // by route
	batchedSeries []byStatus[prometheus.Counter] // by route
	refusedSeries sync.Map                       // from reason to prometheus.Counter
}

// byStatus has a place for each HTTP status.
type byStatus[T any] [600]atomic.Pointer[T]

func (b *byStatus[T]) get(status int, create func() T) *T {
	if b[status].Load() == nil {
		b[status].Store(new(create()))
	}
	return b[status].Load()
}

type requestSeries struct {
	count   prometheus.Counter
	seconds prometheus.Observer
}

func newMetrics(node Service, sockets *sockets) *metrics {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "footprints_http_requests_total", Help: "HTTP requests answered.",
		}, []string{"method", "route", "status"}),
		batched: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "footprints_http_batched_requests_total", Help: "Requests answered inside POST /batch.",
		}, []string{"method", "route", "status"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "footprints_http_request_seconds", Help: "Time to answer a request.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
		}, []string{"method", "route"}),
		recorded: prometheus.NewCounter(prometheus.CounterOpts{Name: "footprints_visits_recorded_total", Help: "Visits recorded."}),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "footprints_visits_refused_total", Help: "Visits not recorded, by reason.",
		}, []string{"reason"}),
		requestSeries: make([]byStatus[requestSeries], unknownRoute.index+1),
		batchedSeries: make([]byStatus[prometheus.Counter], unknownRoute.index+1),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.batched, m.seconds, m.recorded, m.refused, nodeCollector(node),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "footprints_event_streams", Help: "Open event streams."},
			func() float64 { return float64(sockets.streamCount()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "footprints_max_event_streams", Help: "Open event streams at which more are refused."},
			func() float64 { return float64(sockets.maxStreams) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
	return m
}

func serveMetrics(c *call, _ *route) error {
	if err := c.authorizeOperator(); err != nil {
		return err
	}
	c.server.metrics.handler.ServeHTTP(&c.w, c.r)
	return nil
}

// observeRequest takes a nil route for a request that was answered before routing.
func (m *metrics) observeRequest(route *route, label routeLabel, status int, took time.Duration) {
	find := func() requestSeries {
		return requestSeries{m.requests.WithLabelValues(label.method, label.pattern, strconv.Itoa(status)), m.seconds.WithLabelValues(label.method, label.pattern)}
	}
	var series requestSeries
	if route != nil && route.method == label.method {
		series = *m.requestSeries[route.index].get(status, find)
	} else {
		series = find()
	}
	series.count.Inc()
	series.seconds.Observe(took.Seconds())
}

func (m *metrics) countBatched(route *route, status int) {
	counter := *m.batchedSeries[route.index].get(status, func() prometheus.Counter {
		return m.batched.WithLabelValues(route.method, route.pattern, strconv.Itoa(status))
	})
	counter.Inc()
}

func (m *metrics) countVisit(outcome *command.VisitResult, err error) {
	switch {
	case err != nil:
		m.countRefused(string(visit.AsError(err).Code))
	case outcome.Outcome == command.Outcome_RECORDED:
		m.recorded.Inc()
	case outcome.LimitScope() != "":
		m.countRefused(outcome.LimitScope() + "_limit")
	default:
		m.countRefused(outcome.Reason())
	}
}

func (m *metrics) countRefused(reason string) {
	counter, ok := m.refusedSeries.Load(reason)
	if !ok {
		counter = m.refused.WithLabelValues(reason)
		m.refusedSeries.Store(reason, counter)
	}
	counter.(prometheus.Counter).Inc()
}

func nodeCollector(node Service) prometheus.Collector {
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
