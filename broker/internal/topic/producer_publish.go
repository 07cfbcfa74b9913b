package topic

import "github.com/varve-io/varve/internal/entry"

// pendingOverheadBytes is what a front charges an entry beyond its size.
const pendingOverheadBytes = 512

// Publish calls done on the loop, once the entry is durable. Successes come in order, and one
// that was stored before has the id entry.Earliest. After a failure nothing later is stored,
// and the producer is evicted if it has not closed.
func (p *Producer) Publish(draft entry.Draft, done func(entry.ID, error)) {
	t := p.topic
	answer := t.chargeIfPlaced(len(draft), done)
	t.loop.Post(func() { p.append(draft, answer) })
}

func (t *Topic) chargeIfPlaced(draftBytes int, done func(entry.ID, error)) func(entry.ID, error) {
	if !isPlaced(t.gate.policies.Load()) {
		return done
	}
	placed, bytes := t.config.Memory.Placed, int64(draftBytes+pendingOverheadBytes)
	placed.Charge(t.name.Tenant, bytes)
	return func(id entry.ID, err error) {
		placed.Release(t.name.Tenant, bytes)
		done(id, err)
	}
}

func (p *Producer) append(draft entry.Draft, done func(entry.ID, error)) {
	t := p.topic
	if !p.admitted || p.detached || t.closing || t.terminated {
		done(entry.ID{}, ErrClosed)
		return
	}
	if id := draft.Txn(); id != 0 && !p.HasJoined(id) {
		// It has ended since. The client sends this again, and is then told so.
		p.evict(ErrClosed)
		t.log.After(func(error) { done(entry.ID{}, ErrClosed) })
	} else if id != 0 {
		p.appendIfNew(draft, t.whileWriting(id, done))
	} else {
		p.appendIfNew(draft, done)
	}
}

func (p *Producer) appendIfNew(draft entry.Draft, done func(entry.ID, error)) {
	t := p.topic
	p.in.add(draft.Messages(), len(draft.Payload()))
	if !p.isNew(draft) {
		t.config.Metrics.duplicates.Add(float64(draft.Messages()))
		// The first copy may still be being written.
		t.log.After(func(err error) { done(entry.Earliest, err) })
		return
	}
	if p.request.From != "" {
		t.config.Metrics.observeReplicated("in", p.request.From, draft.Messages(), len(draft.Payload()))
	}
	t.timeAppend()
	t.log.Append(draft, done)
}

// isNew goes by an entry's source position if it has one, and otherwise by its producer's ids.
func (p *Producer) isNew(draft entry.Draft) bool {
	t := p.topic
	if p.request.From == "" && !t.dedup.Enabled() && p.request.Numbering == ByPolicy || t.name.Volatile {
		return true
	}
	envelope := draft.Envelope()
	if envelope.Origin.Cluster != 0 && envelope.Origin.Era != entry.NoEra {
		return t.origins.Admit(envelope.Origin)
	}
	return t.dedup.Admit(&envelope)
}

// Then calls done on the loop, once all that the producer has published is answered and before anything later is.
func (p *Producer) Then(done func(error)) { p.topic.loop.Post(func() { p.topic.log.After(done) }) }
