package topic

import (
	"maps"
	"slices"

	"github.com/varve-io/varve/broker/internal/refusal"
)

// Access is whether a producer shares its topic.
type Access int

// String is Pulsar's name for it.
func (a Access) String() string {
	return [...]string{"Shared", "Exclusive", "WaitForExclusive", "ExclusiveWithFencing"}[a]
}

func (t *Topic) checkProducer(request OpenProducer) error {
	busy := func(holder *Producer, kind refusal.Kind, format string, args ...any) error {
		return &BusyError{refusal.New(kind, format, args...), holder.request.Client}
	}
	switch named := t.producers[request.Name]; {
	case t.closing:
		return ErrClosed
	case t.terminated:
		return t.errTerminated()
	case request.Access != SharedAccess && t.hasOutlived(request.Epoch):
		return t.errFenced()
	case request.Access == SeizedAccess:
	case named != nil:
		return busy(named, refusal.ProducerBusy, "a producer named %q is already connected to %v", request.Name, t.name)
	case request.Access == SharedAccess && t.exclusive != nil:
		return busy(t.exclusive, refusal.ProducerBusy, "producer %q has %v to itself", t.exclusive.request.Name, t.name)
	case request.Access == SharedAccess && len(t.waiting) > 0:
		return busy(t.waiting[0], refusal.ProducerBusy, "producer %q is waiting to have %v to itself", t.waiting[0].request.Name, t.name)
	case request.Access == ExclusiveAccess && len(t.producers) > 0:
		other := t.producers[slices.Min(slices.Collect(maps.Keys(t.producers)))]
		return busy(other, refusal.ProducerFenced, "%v already has producer %q", t.name, other.request.Name)
	}
	return nil
}

// hasOutlived reports whether exclusive access has been granted again since an epoch.
func (t *Topic) hasOutlived(epoch *uint64) bool { return epoch != nil && *epoch+1 < t.producerEpochs }

func (t *Topic) errFenced() error {
	return refusal.New(refusal.ProducerFenced, "another producer has had %v to itself since this one did", t.name)
}

func (t *Topic) admitWaiting() {
	for len(t.waiting) > 0 && len(t.waiting) == len(t.producers) && !t.closing {
		next := t.waiting[0]
		if t.waiting = t.waiting[1:]; !t.hasOutlived(next.request.Epoch) {
			next.admit(next.request.Client.Admitted)
			return
		}
		next.detach()
		next.request.Client.Admitted(Admission{}, t.errFenced())
	}
}
