package ownership

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/varve-io/varve/metastore"
)

// HeartbeatPath is where brokers ask each other who they are.
const HeartbeatPath = "/varve/incarnation"

const (
	heartbeatEvery = 200 * time.Millisecond
	// Missing one costs a broker nothing but its place in lookups, until it answers.
	heartbeatTimeout = time.Second
)

// ServeHTTP answers a heartbeat with this incarnation's id, which is empty between leases.
func (m *Member) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	self := m.view.self
	m.mu.Unlock()
	_, _ = io.WriteString(w, self) // It fails only if the peer has gone.
}

// watchPeers keeps one heartbeat under way to each other broker.
func (m *Member) watchPeers(ctx context.Context) {
	// The zero Transport uses no proxy, whose refusal would say nothing of the peer.
	client := &http.Client{Transport: &http.Transport{IdleConnTimeout: time.Minute}, Timeout: heartbeatTimeout}
	defer client.CloseIdleConnections()
	var (
		underWay sync.Map
		beats    sync.WaitGroup
	)
	defer beats.Wait()
	for ; ctx.Err() == nil; metastore.Sleep(ctx, heartbeatEvery) {
		m.mu.Lock()
		self, brokers := m.view.self, m.view.brokers // The map is replaced, never changed.
		m.mu.Unlock()
		for id, broker := range brokers {
			if id == self {
				continue
			}
			if _, busy := underWay.LoadOrStore(id, true); !busy {
				beats.Go(func() {
					defer underWay.Delete(id)
					m.checkPeer(ctx, client, id, broker.GetHttpAddress())
				})
			}
		}
	}
}

func (m *Member) checkPeer(ctx context.Context, client *http.Client, id, address string) {
	sent := time.Now()
	outcome := beat(ctx, client, id, address)
	m.mu.Lock()
	revoke := m.view.onHeartbeat(id, sent, outcome)
	m.mu.Unlock()
	if lease, err := metastore.ParseLease(id); revoke && err == nil && m.config.KV.Revoke(ctx, lease) == nil {
		m.revocations.Inc()
		m.config.Logger.Warn("a broker has died, and its topics are free for others", "broker", address)
	}
}

func beat(ctx context.Context, client *http.Client, id, address string) heartbeat {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+HeartbeatPath, nil)
	if err != nil {
		return silent
	}
	response, err := client.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return refused
	}
	if err != nil {
		return silent
	}
	defer func() { _ = response.Body.Close() }()
	if body, err := io.ReadAll(io.LimitReader(response.Body, 64)); err == nil && string(body) == id {
		return answered
	}
	// Whoever answered is not that incarnation, but may be a balancer that it stands behind.
	return silent
}
