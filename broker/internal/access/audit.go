package access

import (
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/broker/internal/rate"
)

// refusalsLogged keeps strangers from filling the disk. The next line counts those left out.
var refusalsLogged = rate.Of(1000, 0, 10*time.Second)

// Principal is who makes a call. Role is empty if nobody is asked who they are.
type Principal struct{ Address, Role string }

// Audit is safe for concurrent use. Its callers give it no secret.
type Audit struct {
	logger   *slog.Logger
	changes  prometheus.Counter
	refusals *prometheus.CounterVec

	mu      sync.Mutex
	limiter rate.Limiter
	leftOut int
}

// The kinds of refusal.
const (
	Unauthenticated = "unauthenticated"
	Forbidden       = "forbidden"
)

// NewAudit takes a registry that may be nil.
func NewAudit(logger *slog.Logger, registry prometheus.Registerer) *Audit {
	with := promauto.With(registry)
	a := &Audit{
		logger:  logger,
		changes: with.NewCounter(prometheus.CounterOpts{Name: "varve_admin_changes_total", Help: "Admin calls that asked for a change, and were permitted."}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_access_refusals_total", Help: "Clients that did not prove who they are, and requests that their role may not make.",
		}, []string{"kind"}),
	}
	a.refusals.WithLabelValues(Unauthenticated)
	a.refusals.WithLabelValues(Forbidden)
	return a
}

// Changed takes slog's keys and values.
func (a *Audit) Changed(who Principal, what ...any) {
	a.changes.Inc()
	a.logger.Info("audit", append([]any{"event", "change", "role", who.Role, "client", who.Address}, what...)...)
}

// Refused takes one of the kinds, and more of slog's keys and values.
func (a *Audit) Refused(who Principal, kind string, reason error, what ...any) {
	a.refusals.WithLabelValues(kind).Inc()
	line := append([]any{"event", kind, "role", who.Role, "client", who.Address, "reason", reason.Error()}, what...)
	a.mu.Lock()
	if a.limiter.Wait(refusalsLogged, time.Now()) > 0 {
		a.leftOut++
		a.mu.Unlock()
		return
	}
	if a.limiter.Take(1, 0); a.leftOut > 0 {
		line, a.leftOut = append(line, "left_out", a.leftOut), 0
	}
	a.mu.Unlock()
	a.logger.Warn("audit", line...)
}
