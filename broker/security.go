package broker

import (
	"crypto/tls"
	"log/slog"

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
