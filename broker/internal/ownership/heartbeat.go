package ownership

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// HeartbeatPath is where brokers ask each other for their Reports.
const HeartbeatPath = "/varve/heartbeat"

// KeyHeader shows that whoever asks can read the cluster's etcd.
const KeyHeader = "Varve-Cluster-Key"

const (
	// Missing one costs a broker nothing but its place in lookups, until it answers.
	heartbeatTimeout = 2 * time.Second
	maxReportBytes   = 16 << 20
)

// ServeHTTP answers a heartbeat. It may be called from any goroutine.
func (m *Member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if report, err := loop.Await(r.Context(), m.loop, func(done func(Report, error)) { done(m.Report(), nil) }); err == nil {
		if m.config.Gossip != nil {
			report.Gossip = m.config.Gossip.Say()
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report) // It fails only if the peer has gone.
	}
}

// OverHTTP is the real MemberConfig.Heartbeat, until ctx ends. key goes in KeyHeader.
func OverHTTP(ctx context.Context, key string, dial func(ctx context.Context, network, address string) (net.Conn, error)) func(address string, done func(Report, error)) {
	// The zero Transport uses no proxy, whose refusal would say nothing of the peer.
	client := &http.Client{
		Transport: &http.Transport{DialContext: dial, IdleConnTimeout: time.Minute}, Timeout: heartbeatTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	context.AfterFunc(ctx, client.CloseIdleConnections)
	return func(address string, done func(Report, error)) {
		go func() { done(fetchReport(ctx, client, address, key)) }()
	}
}

func fetchReport(ctx context.Context, client *http.Client, address, key string) (report Report, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+HeartbeatPath, nil)
	if err != nil {
		return report, err
	}
	request.Header.Set(KeyHeader, key)
	response, err := client.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return report, ErrRefused
	}
	if err != nil {
		return report, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReportBytes))
	if err == nil {
		err = json.Unmarshal(body, &report)
	}
	return report, err
}
