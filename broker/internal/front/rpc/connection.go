package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/varve-io/varve/broker/internal/service"
)

// connection counts against the caps once for each role that uses it.
type connection struct {
	net.Conn
	tls   *tls.ConnectionState
	meter *meter
	// ahead has been read from the socket, and not yet by gRPC.
	ahead []byte

	mu     sync.Mutex
	roles  map[string]bool // Nil once closed.
	leaves []func()
}

// AuthType implements credentials.AuthInfo, which is how a call finds its connection.
func (*connection) AuthType() string { return "varve" }

func (c *connection) admit(svc *service.Service, who service.Principal) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Another broker has counted those that it speaks for.
	if c.roles == nil || c.roles[who.Role] || svc.IsMember(c.tls) {
		return nil
	}
	leave, err := svc.Admit(who, c.tls)
	if err == nil {
		c.roles[who.Role], c.leaves = true, append(c.leaves, leave)
	}
	return err
}

func (c *connection) Read(p []byte) (int, error) {
	if len(c.ahead) > 0 {
		taken := copy(p, c.ahead[:c.meter.arrived(c.ahead[:min(len(c.ahead), len(p))])])
		if c.ahead = c.ahead[taken:]; len(c.ahead) == 0 {
			c.ahead = nil
		}
		return taken, nil
	}
	c.meter.intake.awaitRoom(c.meter)
	read, err := c.Conn.Read(p)
	if taken := c.meter.arrived(p[:read]); taken < read {
		c.ahead = slices.Clone(p[taken:read])
		return taken, nil // A failure will come again.
	}
	return read, err
}

func (c *connection) Write(p []byte) (int, error) {
	c.meter.leaving(p)
	return c.Conn.Write(p)
}

type accountKey struct{}

// tagCall runs on the reading goroutine, as soon as gRPC has read a call's headers.
func tagCall(ctx context.Context, _ *tap.Info) (context.Context, error) {
	from, _ := peer.FromContext(ctx)
	return context.WithValue(ctx, accountKey{}, from.AuthInfo.(*connection).meter.latest), nil
}

func (c *connection) Close() error {
	c.meter.close()
	c.mu.Lock()
	for _, leave := range c.leaves {
		leave()
	}
	c.roles, c.leaves = nil, nil
	c.mu.Unlock()
	return c.Conn.Close()
}

// transport adds no security: the listener has done any handshake.
type transport struct{ server *Server }

func (t transport) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s := t.server
	var state *tls.ConnectionState
	if secured, ok := socket.(*tls.Conn); ok {
		state = new(secured.ConnectionState())
	}
	// Clients that fill the port must not keep other brokers out.
	if count, limit := s.connections.Add(1), s.MaxConnections(); limit > 0 && count > limit && (!s.bound.Load() || !s.Service.IsMember(state)) {
		s.connections.Add(-1)
		full := service.ErrTooManyConnections("gRPC", limit)
		s.logger.Warn("closing a connection", "client", socket.RemoteAddr().String(), "reason", full.Error())
		turnAway(socket, full)
		return nil, nil, full
	}
	c := &connection{Conn: socket, tls: state, meter: newMeter(s.intake, socket), roles: map[string]bool{}, leaves: []func(){func() { s.connections.Add(-1) }}}
	return c, c, nil
}

// turnAway reads on for a moment. Closing with unread input would reset the connection, and the client would lose the reason.
func turnAway(socket net.Conn, reason error) {
	const lingerFor = 500 * time.Millisecond
	_ = socket.SetDeadline(time.Now().Add(lingerFor))
	_, _ = socket.Write(goAway(reason.Error()))
	_, _ = io.CopyN(io.Discard, socket, lightBytes)
}

func (transport) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.ErrUnsupported
}

func (transport) Info() credentials.ProtocolInfo { return credentials.ProtocolInfo{} }

func (t transport) Clone() credentials.TransportCredentials { return t }

func (transport) OverrideServerName(string) error { return nil }
