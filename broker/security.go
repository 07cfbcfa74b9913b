package broker

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"

	"github.com/varve-io/varve/internal/auth"
)

// Security is how a broker tells clients and members apart. The zero value lets anybody do anything.
type Security struct {
	// Authenticator is nil if clients are not asked who they are.
	Authenticator auth.Authenticator
	// Superusers are the roles that may do everything.
	Superusers []string
	// Audit takes admin changes and refusals. If it is nil, they go to the broker's Logger.
	Audit *slog.Logger

	// DialMember is for reaching other brokers, and IsMember recognises one's certificate. Both
	// are nil without TLS between members.
	DialMember func(address string) *tls.Config
	IsMember   func(*tls.ConnectionState) bool
}

// dial does the handshake itself, so that no caller needs to know whether members use TLS.
func (s Security) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if s.DialMember == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return (&tls.Dialer{Config: s.DialMember(address)}).DialContext(ctx, network, address)
}

// membersOnly lets anybody in where members have no certificates to show.
func (s Security) membersOnly(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.IsMember != nil && (r.TLS == nil || !s.IsMember(r.TLS)) {
			http.Error(w, "this is only for the members of the cluster", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}
