package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/names"
)

// Guard decides who may look into a broker's process. It needs no etcd, so it serves while the broker waits for that.
// Its methods give a status of 200, or another and the reason.
type Guard struct {
	security Security
	audit    *access.Audit
}

// NewGuard takes a registry that may be nil.
func NewGuard(security Security, logger *slog.Logger, metrics prometheus.Registerer) *Guard {
	return &Guard{security, access.NewAudit(cmp.Or(security.Audit, logger), metrics)}
}

// MayDebug is for superusers.
func (g *Guard) MayDebug(r *http.Request) (status int, reason error) {
	return g.admit(r, nil, "a superuser", true)
}

// MaySeeNames is for superusers and the MetricsRoles. A request with no Authorization header has asked for no more
// than anybody may have, so its refusal is not audited.
func (g *Guard) MaySeeNames(r *http.Request) (status int, reason error) {
	return g.admit(r, g.security.MetricsRoles, "a superuser, or a role in --metrics-roles", r.Header.Get("Authorization") != "")
}

func (g *Guard) admit(r *http.Request, others []string, takes string, audited bool) (status int, reason error) {
	if g.security.Authenticator == nil {
		return http.StatusOK, nil
	}
	identity, err := g.security.Authenticator.Authenticate(r.Context(), service.ClaimOf(r.Header.Get("Authorization"), "", r.TLS, r.RemoteAddr).Credentials)
	kind := access.Forbidden
	switch {
	case errors.Is(err, auth.ErrBusy):
		return http.StatusServiceUnavailable, err
	case err != nil:
		kind, status, reason = access.Unauthenticated, http.StatusUnauthorized, fmt.Errorf("authentication failed: %w", err)
	case slices.Contains(g.security.Superusers, identity.Role) || slices.Contains(others, identity.Role):
		return http.StatusOK, nil
	default:
		status, reason = http.StatusForbidden, fmt.Errorf("role %s may not see this, which takes %s", names.Quote(identity.Role), takes)
	}
	if audited {
		g.audit.Refused(access.Principal{Address: r.RemoteAddr, Role: identity.Role}, kind, reason, "route", r.Pattern)
	}
	return status, reason
}
