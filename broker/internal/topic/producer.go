package topic

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/dedup"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// The kinds of access.
const (
	SharedAccess Access = iota
	// ExclusiveAccess is refused while the topic has another producer.
	ExclusiveAccess
	// AwaitedAccess is exclusive, and waits its turn.
	AwaitedAccess
	// SeizedAccess is exclusive, and evicts the others.
	SeizedAccess
)

// Numbering is what a producer's sequence ids promise.
type Numbering int

const (
	// ByPolicy has its repeats dropped if the topic's policy says so.
	ByPolicy Numbering = iota
	// Rising has them dropped in any case.
	Rising
	// Contiguous also has a gap refused.
	Contiguous
)

// ProducerClient is the far end of a producer.
type ProducerClient interface {
	Client
	// Admitted ends a wait for exclusive access. It is called on the loop, and must not block.
	Admitted(Admission, error)
}

// OpenProducer asks for a producer.
type OpenProducer struct {
	Name string
	// From is the cluster whose link it is, if it is one. Its entries must then have their Origin.
	From string
	// BringsAcks lets a link in while the topic is over a quota.
	BringsAcks bool
	Access     Access
	Numbering  Numbering
	// Instance keeps its ids apart from those of other producers that have had its name.
	Instance string
	// Epoch is that of the exclusive access which the producer had before it reconnected, if any.
	Epoch  *uint64
	About  About
	Client ProducerClient
}

// Needs is what its role must be allowed.
func (r *OpenProducer) Needs() access.Action {
	if r.From != "" {
		return access.Replicate
	}
	return access.Produce
}

// Admission lets a producer publish.
type Admission struct {
	// LastSequence is the highest id that its name has stored, or -1, as it always is without deduplication.
	LastSequence int64
	// Epoch is set for exclusive access.
	Epoch *uint64
	// Reached is, for a link, the last of its cluster's positions that is stored, or zero.
	Reached entry.Position
	// OverQuota is, for a link, why it is to send no entries.
	OverQuota error
}

// Producer is one attachment for publishing.
type Producer struct {
	topic   *Topic
	request OpenProducer
	id      uint64
	// admission is set before AttachProducer returns, or never.
	admission *Admission
	// highest is the last id that Number has accepted.
	highest int64

	// Owned by the loop.
	waited, admitted, detached bool
	in                         meter
}

// AttachProducer fails with a BusyError if another producer is in the way.
func (t *Topic) AttachProducer(request OpenProducer) (*Producer, error) {
	return await(t, func(done func(*Producer, error)) {
		t.whenCounted(func() { t.checkQuotas(func() { t.attachProducer(request, done) }) })
	})
}

func (t *Topic) attachProducer(request OpenProducer, done func(*Producer, error)) {
	if request.From != "" {
		t.attachInbound(request, done)
		return
	}
	if err := cmp.Or(t.checkProducer(request), t.checkProducerLimits(request)); err != nil {
		done(nil, err)
		return
	}
	if request.Access == SeizedAccess {
		t.evictProducers(refusal.New(refusal.ProducerFenced, "producer %q has taken %v for itself", request.Name, t.name))
	}
	request.About.Since = t.loop.Now()
	p := &Producer{topic: t, request: request, id: dedup.ProducerID(request.Name)}
	if request.Instance != "" {
		p.id = dedup.ProducerID(request.Name + "\x00" + request.Instance)
	}
	mustWait := request.Access == AwaitedAccess && len(t.producers) > 0
	if t.producers == nil {
		t.producers = map[string]*Producer{}
	}
	t.producers[request.Name] = p
	t.config.Metrics.producers.Inc()
	for _, l := range t.links {
		l.open() // Its first entry need not wait for that.
	}
	if t.noteUse(); mustWait {
		t.waiting, p.waited = append(t.waiting, p), true
		done(p, nil)
		return
	}
	p.admit(func(admission Admission, err error) {
		p.admission = &admission
		done(p, err)
	})
}

// admit stores a new epoch before anybody hears of it.
func (p *Producer) admit(done func(Admission, error)) {
	t, admission := p.topic, Admission{}
	var steps []step
	if p.request.Access != SharedAccess {
		if t.exclusive, admission.Epoch = p, p.request.Epoch; admission.Epoch == nil {
			admission.Epoch = new(t.producerEpochs)
		}
		if epochs := *admission.Epoch + 1; epochs > t.claim.Record().GetProducerEpochs() {
			t.producerEpochs = epochs
			steps = append(steps, t.edit(func(record *metapb.Topic) { record.ProducerEpochs = epochs }))
		}
	}
	if p.request.Numbering != ByPolicy && !t.name.Volatile {
		steps = append(steps, t.marksOnRequest()...)
	}
	if t.dedup.Enabled() || p.request.Numbering != ByPolicy {
		steps = append(steps, t.log.Sync) // Its last attachment may still have entries being written.
	}
	inTurn(steps, func(err error) {
		if err == nil && p.detached {
			err = ErrClosed
		}
		admission.LastSequence, p.admitted = t.dedup.LastSequence(p.id), err == nil
		p.highest = admission.LastSequence
		done(admission, err)
	})
}

// marksOnRequest gives what must be done before an idempotent entry is written.
func (t *Topic) marksOnRequest() []step {
	if t.dedup.EnableOnRequest(t.log.End()) {
		t.state.Changed()
		t.unsavedMarks = true
	}
	if !t.unsavedMarks {
		return nil
	}
	return []step{t.state.Sync, func(next func(error)) {
		t.unsavedMarks = false
		next(nil)
	}}
}

// Name is unique among the topic's producers.
func (p *Producer) Name() string { return p.request.Name }

// ID is what its entries must have as their Producer.
func (p *Producer) ID() uint64 { return p.id }

// Admission is nil for a producer that had to wait. Its client is told instead.
func (p *Producer) Admission() *Admission { return p.admission }

// Deduplicates reports whether its entries need their exact Highest.
func (p *Producer) Deduplicates() bool { return p.topic.deduplicating.Load() }

// Close frees the producer's name. What it has published is still stored and answered,
// and with flush, done waits for that. done runs on the loop.
func (p *Producer) Close(flush bool, done func()) {
	t := p.topic
	t.loop.Post(func() {
		p.detach()
		if t.admitWaiting(); flush {
			t.log.Sync(func(error) { done() })
		} else {
			done()
		}
	})
}

func (p *Producer) detach() {
	if p.detached {
		return
	}
	t := p.topic
	p.detached = true
	if p.request.From != "" {
		delete(t.inbound, p.request.From)
	} else if delete(t.producers, p.request.Name); len(t.producers) == 0 {
		t.producers = nil
	}
	if t.waiting = slices.DeleteFunc(t.waiting, func(other *Producer) bool { return other == p }); t.exclusive == p {
		t.exclusive = nil
	}
	t.config.Metrics.producers.Dec()
	t.noteUse()
}

// evictProducers does not wait for receipts.
func (t *Topic) evictProducers(cause error) {
	for p := range t.everyProducer() {
		p.detach()
		p.tellEvicted(cause)
	}
}

// evict lets its receipts go first, or it would send those entries again.
func (p *Producer) evict(cause error) {
	p.detach()
	p.topic.log.Sync(func(error) { p.tellEvicted(cause) })
}

// tellEvicted tells one that is waiting why it will not be admitted.
func (p *Producer) tellEvicted(cause error) {
	if p.waited && !p.admitted {
		p.request.Client.Admitted(Admission{}, cause)
	} else {
		p.request.Client.Evicted(p.topic.heir)
	}
}

// everyProducer gives them in order of name, and then other clusters' links.
func (t *Topic) everyProducer() iter.Seq[*Producer] {
	return slices.Values(append(inOrder(t.producers), inOrder(t.inbound)...))
}

// inOrder gives a map's values by their keys, so that a simulated run replays.
func inOrder[V any](byName map[string]V) (values []V) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}
