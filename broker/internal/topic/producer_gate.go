package topic

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/policy"
)

const (
	// longestPace is how soon a producer that is held notices a change of policy, or room in a backlog.
	longestPace = 100 * time.Millisecond
	placedPace  = 5 * time.Millisecond
)

func isPlaced(p *policy.Effective) bool {
	return p.Quorum.Copies != policy.Copies{} || p.Affinity != policy.Affinity{}
}

// gate is what producers consult, off the loop, before they publish.
type gate struct {
	policies atomic.Pointer[policy.Effective]
	shut     atomic.Bool

	mu      sync.Mutex
	limiter rate.Limiter
}

// Vet refuses an entry that the topic's policies do not allow, and drops a delay that they ignore.
func (p *Producer) Vet(e *entry.Envelope, bytes int, isEncrypted func() bool) error {
	return p.topic.Vet(e, bytes, isEncrypted)
}

// Vet is a producer's, for what another topic brings.
func (t *Topic) Vet(e *entry.Envelope, bytes int, isEncrypted func() bool) error {
	switch policies := t.gate.policies.Load(); {
	case policies.MaxMessageBytes > 0 && int64(bytes) > policies.MaxMessageBytes:
		return refusal.New(refusal.TooLarge, "the message has %d bytes, and the max-message-size of %v is %d", bytes, t.name, policies.MaxMessageBytes)
	case policies.EncryptionRequired && !isEncrypted():
		return refusal.New(refusal.Invalid, "the message is not encrypted, and %v has encryption-required", t.name)
	case e.DueMillis == 0:
	case !policies.Delays.On:
		e.DueMillis = 0
	case policies.Delays.Max > 0 && e.DueMillis > t.loop.Now().Add(policies.Delays.Max).UnixMilli():
		return refusal.New(refusal.Invalid, "the message is delayed by more than %v, which is the most that %v allows", policies.Delays.Max, t.name)
	}
	return nil
}

// Number fills in what an entry's repeats are known by, if its producer promised anything of its ids. It is called in the order of Publish.
func (p *Producer) Number(e *entry.Envelope, first, last int64) error {
	switch numbering := p.request.Numbering; {
	case numbering == ByPolicy:
		return nil
	case first < 0 || last < first || last == math.MaxInt64 || numbering == Contiguous && last-first+1 != int64(e.Messages):
		return refusal.New(refusal.Invalid, "%d to %d cannot be the sequence numbers of %d messages", first, last, e.Messages)
	case first <= p.highest && p.highest < last:
		return refusal.New(refusal.OutOfSequence, "producer %q has stored up to %d, which is only a part of %d to %d", p.request.Name, p.highest, first, last)
	case numbering == Contiguous && first > p.highest+1:
		return refusal.New(refusal.OutOfSequence, "producer %q has stored up to %d, so %d would leave a gap", p.request.Name, p.highest, first)
	}
	e.Producer, e.Sequence, e.Highest, e.Idempotent, p.highest = p.id, first, last, true, max(p.highest, last)
	return nil
}

// Pace counts an entry against the quotas and returns zero, or returns how long to wait before asking again.
func (p *Producer) Pace(messages, bytes int) time.Duration {
	if p.topic.gate.shut.Load() {
		return longestPace
	}
	return p.topic.Pace(messages, bytes)
}

// Pace is a producer's, for what another topic brings. That is refused, not held, while the topic is over a quota.
func (t *Topic) Pace(messages, bytes int) time.Duration {
	g := &t.gate
	policies := g.policies.Load()
	if isPlaced(policies) && !t.config.Memory.Placed.HasRoom(t.name.Tenant) {
		return placedPace
	}
	own, shared := policies.PublishRate, policies.TenantPublishRate
	if !own.Limits() && !shared.Limits() {
		return 0
	}
	messages = max(messages, 1) // Chunks are not free.
	g.mu.Lock()
	defer g.mu.Unlock()
	by, wait := throttledPublish, g.limiter.Wait(limitOf(own), t.loop.Now())
	if wait == 0 && shared.Limits() {
		by, wait = throttledTenant, t.config.Tenants.Take(t.name.Tenant, limitOf(shared).Amount, messages, bytes)
	}
	if wait > 0 {
		t.config.Metrics.throttled.WithLabelValues(by).Inc()
		return min(wait, longestPace)
	}
	g.limiter.Take(messages, bytes)
	return 0
}
