package server

import (
	"errors"
	"log/slog"
	"net/http"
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
	totals := promhttp.HandlerFor(r.registry, options)
	if r.guard == nil {
		return totals
	}
	options.MaxRequestsInFlight = parallelScrapes
	everything := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := r.registry.Gather()
		if running := e.role.Load(); running != nil {
			named, namedErr := running.topicMetrics.Gather()
			return append(families, named...), errors.Join(err, namedErr)
		}
		return families, err
	}), options)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(scrapeWithin)) // It fails only if the client has gone.
		if request.URL.Query().Get("topics") == "false" {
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
