package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// excessFor is how long a connection past the limit is kept: enough to be told why, or to probe the process's health.
const excessFor = 2 * time.Second

type excessKey struct{}

// limitConnections marks those past a limit, of which zero is none, and closes them soon. It spares
// the cluster's members. isMember is nil if those cannot be told from clients.
func limitConnections(server *http.Server, limit func() int64, isMember func(*tls.ConnectionState) bool) {
	var open atomic.Int64
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		count, most := open.Add(1), limit()
		if most == 0 || count <= most {
			return ctx
		}
		// The listener has done any handshake.
		if secured, ok := conn.(*tls.Conn); ok && isMember != nil && isMember(new(secured.ConnectionState())) {
			return ctx
		}
		time.AfterFunc(excessFor, func() { _ = conn.Close() })
		return context.WithValue(ctx, excessKey{}, fmt.Errorf("the server has %d HTTP connections, which is its max-connections", most))
	}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			open.Add(-1)
		}
	}
}

// excessOf is nil unless the request's connection is past the limit.
func excessOf(r *http.Request) error {
	full, _ := r.Context().Value(excessKey{}).(error)
	return full
}
