package rate

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// window is the time over which a broker measures what it tells the others.
	window = time.Second
	// staleAfter is when a broker that has gone silent is taken to be using nothing.
	staleAfter = 5 * time.Second
	// forgetAfter bounds the tenants that are kept to those that are publishing.
	forgetAfter = time.Minute
)

// Tenants holds each tenant to one rate over all brokers. They tell each other what they have
// let through, and each takes what a fair division would give it if it wanted all that it could get.
// It is safe for concurrent use.
type Tenants struct {
	now func() time.Time

	mu      sync.Mutex
	tenants map[string]*tenant
	peers   map[string]heard
}

type tenant struct {
	Limiter
	// share is this broker's part of whole. It is worked out again when whole is cleared.
	whole, share Amount
	since        time.Time
	taken, used  Amount
	// wanting means that it has been made to wait in this window.
	wanting bool
}

type heard struct {
	at   time.Time
	used map[string]Amount
}

// NewTenants takes a clock.
func NewTenants(now func() time.Time) *Tenants {
	return &Tenants{now: now, tenants: map[string]*tenant{}, peers: map[string]heard{}}
}

// Take charges a tenant, whose limit is for a second, unless it must first wait for as long as is returned.
func (ts *Tenants) Take(name string, limit Amount, messages, bytes int) time.Duration {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now, t := ts.now(), ts.tenants[name]
	if t == nil {
		maps.DeleteFunc(ts.tenants, func(_ string, t *tenant) bool { return now.Sub(t.at) > forgetAfter })
		t = &tenant{since: now}
		ts.tenants[name] = t
	}
	if t.measure(now); t.whole != limit {
		t.whole = limit
		t.reshare(ts.shareOf(name, limit, now))
	}
	wait := t.Wait(Limit{t.share, time.Second}, now)
	if t.wanting = t.wanting || wait > 0; wait == 0 {
		t.Take(messages, bytes)
		t.taken = Amount{t.taken.Messages + float64(messages), t.taken.Bytes + float64(bytes)}
	}
	return wait
}

// reshare keeps what is left to spend, so that a change of share brings neither a burst nor a pause.
func (t *tenant) reshare(share Amount) {
	if t.share != (Amount{}) {
		t.spent = Amount{max(t.spent.Messages+share.Messages-t.share.Messages, 0), max(t.spent.Bytes+share.Bytes-t.share.Bytes, 0)}
	}
	t.share = share
}

func (t *tenant) measure(now time.Time) {
	if elapsed := now.Sub(t.since); elapsed >= window {
		t.used = Amount{t.taken.Messages / elapsed.Seconds(), t.taken.Bytes / elapsed.Seconds()}
		if t.wanting {
			t.used = Amount{max(t.used.Messages, t.share.Messages), max(t.used.Bytes, t.share.Bytes)}
		}
		t.since, t.taken, t.whole, t.wanting = now, Amount{}, Amount{}, false
	}
}

func (ts *Tenants) shareOf(name string, limit Amount, now time.Time) Amount {
	var messages, bytes []float64
	for _, peer := range ts.peers {
		if used, found := peer.used[name]; found && now.Sub(peer.at) < staleAfter {
			messages, bytes = append(messages, used.Messages), append(bytes, used.Bytes)
		}
	}
	return Amount{fairShare(limit.Messages, messages), fairShare(limit.Bytes, bytes)}
}

// fairShare leaves the modest what they use, and splits the rest evenly.
func fairShare(whole float64, others []float64) float64 {
	slices.Sort(others)
	for len(others) > 0 && others[0] < whole/float64(len(others)+1) {
		whole, others = whole-max(others[0], 0), others[1:]
	}
	return whole / float64(len(others)+1)
}

// Say is what another broker's Hear takes.
func (ts *Tenants) Say() json.RawMessage {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now, used := ts.now(), map[string]Amount{}
	for name, t := range ts.tenants {
		if t.measure(now); t.used != (Amount{}) {
			used[name] = t.used
		}
	}
	said, _ := json.Marshal(used) // The numbers are finite.
	return said
}

// Hear ignores what it cannot read.
func (ts *Tenants) Hear(broker string, said json.RawMessage) {
	var used map[string]Amount
	if json.Unmarshal(said, &used) != nil {
		return
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now := ts.now()
	maps.DeleteFunc(ts.peers, func(_ string, peer heard) bool { return now.Sub(peer.at) >= staleAfter })
	ts.peers[broker] = heard{now, used}
	for name := range used {
		if t := ts.tenants[name]; t != nil {
			t.whole = Amount{}
		}
	}
}
