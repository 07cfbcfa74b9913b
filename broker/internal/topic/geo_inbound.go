package topic

import (
	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/origin"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// attachInbound lets another cluster's link in. It counts against no cap on producers and no exclusive access, and it
// takes the place of an earlier one, which is from a broker that has lost the topic. Both start from an entry that is stored, so no gap opens.
func (t *Topic) attachInbound(request OpenProducer, done func(*Producer, error)) {
	var err error
	switch {
	case t.closing:
		err = ErrClosed
	case t.terminated:
		err = t.errTerminated()
	case !t.permits(request.About, access.Replicate, ""):
		err = t.errRevoked()
	case t.overQuota != nil && !request.BringsAcks:
		err = t.overQuota
	case !t.origins.HasRoomFor(entry.ClusterNamed(request.From)) || t.inbound[request.From] == nil && len(t.inbound) >= origin.MaxClusters:
		err = refusal.New(refusal.Full, "%v has been sent to by %d clusters, which is the limit", t.name, origin.MaxClusters)
	}
	if err != nil {
		done(nil, err)
		return
	}
	if earlier := t.inbound[request.From]; earlier != nil {
		earlier.evict(ErrClosed)
	}
	if t.inbound == nil {
		t.inbound = map[string]*Producer{}
	}
	request.About.Since = t.loop.Now()
	p := &Producer{topic: t, request: request, admission: &Admission{LastSequence: -1}}
	t.inbound[request.From] = p
	t.config.Metrics.producers.Inc()
	if t.noteUse(); !t.origins.Enabled() && !t.name.Volatile {
		t.origins.Enable(t.log.End())
		t.state.Changed()
	}
	t.state.Sync(func(err error) {
		if err == nil && p.detached {
			err = ErrClosed
		}
		p.admitted, p.admission.Reached = err == nil, t.origins.Reached(entry.ClusterNamed(request.From))
		p.admission.OverQuota = t.overQuota
		done(p, err)
	})
}

// ForgetOrigin takes whatever a cluster sends next for new.
func (t *Topic) ForgetOrigin(cluster string) error {
	return t.do(func(done func(error)) {
		if p := t.inbound[cluster]; p != nil {
			p.evict(ErrClosed)
		}
		t.log.Sync(func(err error) {
			if err == nil && t.inbound[cluster] != nil {
				err = refusal.New(refusal.InUse, "cluster %s attached to %v again meanwhile; try once more", cluster, t.name)
			} else if err == nil && !t.origins.Forget(entry.ClusterNamed(cluster)) {
				err = refusal.New(refusal.NotFound, "%v has had nothing from cluster %s", t.name, cluster)
			}
			if err != nil {
				done(err)
				return
			}
			t.state.Changed()
			t.state.Sync(done)
		})
	})
}
