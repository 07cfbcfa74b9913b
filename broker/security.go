package broker

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/internal/auth"
)

// Security is how a broker tells clients and members apart. The zero value lets anybody do anything.
type Security struct {
	// Authenticator is nil if clients are not asked who they are.
	Authenticator auth.Authenticator
	// Superusers are the roles that may do everything.
	Superusers []string
	// MetricsRoles may see the metrics that name tenants, topics and subscriptions.
	MetricsRoles []string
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

// clusterKey follows from the cluster's id, which is random and is shown to no client.
func clusterKey(clusterID string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte("heartbeat "+clusterID)))
}

// clusterTag may be shown to any client.
func clusterTag(clusterID string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte("tag "+clusterID)))
}

// membersOnly wants the key, and where members have certificates, one of those.
func (s Security) membersOnly(key string, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(ownership.KeyHeader)), []byte(key)) == 0 || s.IsMember != nil && !s.IsMember(r.TLS) {
			http.Error(w, "this is only for the members of the cluster", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}
