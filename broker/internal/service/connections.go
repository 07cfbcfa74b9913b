package service

import (
	"crypto/tls"
	"net"
	"sync"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
)

// ErrTooManyConnections refuses one past max-connections, which each port counts for itself.
func ErrTooManyConnections(port string, limit int64) error {
	return refusal.New(refusal.TooOften, "the broker has %d %s connections, which is its max-connections", limit, port)
}

// Admit counts a connection against the caps of its host and its role, until it leaves. Another broker is many clients' host.
func (s *Service) Admit(who Principal, state *tls.ConnectionState) (leave func(), err error) {
	limits := s.Limits()
	take := func(among *census, name, policy string, limit int64, counts bool) func() {
		if !counts || err != nil {
			return func() {}
		}
		leave, fits := among.enter(name, limit)
		if !fits {
			err = refusal.New(refusal.TooOften, "%s has %d connections to this broker, which is its %s", names.Quote(name), limit, policy)
		}
		return leave
	}
	host, _, _ := net.SplitHostPort(who.Address)
	leaveHost := take(&s.hosts, host, "max-connections-per-host", limits.MaxConnectionsOfHost, !s.IsMember(state))
	leaveRole := take(&s.roles, who.Role, "max-connections-per-role", limits.MaxConnectionsOfRole, who.Role != "")
	if err != nil {
		leaveHost()
		return nil, err
	}
	return func() { leaveHost(); leaveRole() }, nil
}

// census counts connections by a name. Its zero value is empty.
type census struct {
	mu     sync.Mutex
	counts map[string]int64
}

// enter takes a limit, of which zero is none.
func (c *census) enter(name string, limit int64) (leave func(), fits bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit > 0 && c.counts[name] >= limit {
		return func() {}, false
	}
	if c.counts == nil {
		c.counts = map[string]int64{}
	}
	c.counts[name]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.counts[name]--; c.counts[name] == 0 {
			delete(c.counts, name)
		}
	}, true
}
