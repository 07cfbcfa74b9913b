package server

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

const (
	// parallelScrapes bounds the pages with names that are in memory at once, and scrapeWithin how long a client may keep one there.
	parallelScrapes = 8
	scrapeWithin    = 30 * time.Second
	// A rest is as long as the gathering before it, up to longestRest, which keeps a scrape within Prometheus's 10 s.
	longestRest = 500 * time.Millisecond
)

func (r *running) exportProcess(role traits) {
	r.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(r.registry).NewGauge(prometheus.GaugeOpts{
		Name: "varve_build_info", Help: "1, with the role of this process and its version.", ConstLabels: prometheus.Labels{"role": role.name, "version": r.Version},
	}).Set(1)
}

// metricsHandler gives anybody the process's totals, and the series with names to those who may see them.
// Credentials that do not serve for that are refused, so that a token which has expired is noticed.
func (r *running) metricsHandler(e *endpoints) http.Handler {
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(r.Logger.Handler(), slog.LevelWarn)}
	process, forAnybody := shareGathering(r.registry), options
	// A compressor is many times the size of that page, and a caller who does not read would hold one.
	forAnybody.DisableCompression = true
	totals := promhttp.HandlerFor(process, forAnybody)
	options.MaxRequestsInFlight = parallelScrapes
	everything := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := process.Gather()
		if running := e.role.Load(); running != nil {
			named, namedErr := running.topicMetrics.Gather()
			return slices.Concat(families, named), errors.Join(err, namedErr)
		}
		return families, err
	}), options)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(scrapeWithin)) // It fails only if the client has gone.
		if r.guard == nil || request.URL.Query().Get("topics") == "false" {
			totals.ServeHTTP(w, request)
			return
		}
		switch status, reason := r.guard.MaySeeNames(request); {
		case reason == nil:
			everything.ServeHTTP(w, request)
		case request.Header.Get("Authorization") == "":
			totals.ServeHTTP(w, request)
		default:
			refuse(w, status, reason.Error())
		}
	})
}

// sharedGatherer bounds the work that anybody can ask for, which includes a read for each link that is behind. Those who
// wait share one gathering, begun after they came, and a rest follows it. Its callers must not change what it gives.
type sharedGatherer struct {
	of    prometheus.Gatherer
	begun atomic.Uint64
	// turn guards the rest.
	turn     chan struct{}
	rested   time.Time
	families []*dto.MetricFamily
	err      error
}

func shareGathering(of prometheus.Gatherer) prometheus.Gatherer {
	return &sharedGatherer{of: of, turn: make(chan struct{}, 1)}
}

func (g *sharedGatherer) Gather() ([]*dto.MetricFamily, error) {
	before := g.begun.Load()
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	if g.begun.Load() == before {
		time.Sleep(time.Until(g.rested))
		g.begun.Add(1)
		began := time.Now()
		g.families, g.err = g.of.Gather()
		g.rested = time.Now().Add(min(time.Since(began), longestRest))
	}
	return g.families, g.err
}
