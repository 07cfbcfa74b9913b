package topic

import (
	"testing"

	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/testkit"
)

// witness tells, of each delivery, whether a failover at that moment would know that there has been one.
type witness struct {
	ConsumerClient
	topic *Topic
	saved chan bool
}

func (witness) Ready() bool          { return true }
func (witness) RefundsSkipped() bool { return false }
func (witness) SetActive(bool)       {}
func (witness) Evicted(string)       {}

func (w witness) Deliver(dispatch.Delivery) {
	nothingToSave := false
	w.topic.state.Sync(func(err error) { nothingToSave = err == nil })
	w.saved <- nothingToSave && w.topic.cursors.Get("s").Details().Seen
}

func TestCompactedConsumerIsSentNothingUntilThatWouldOutlastAFailover(t *testing.T) {
	loaded := newSite(t).load()
	testkit.Must(t, loaded.do(func(done func(error)) {
		draft := entry.NewDraft(1).Describe(&entry.Envelope{Format: entry.FormatPulsar, Messages: 1})
		loaded.log.Append(draft, func(_ entry.ID, err error) { done(err) })
	}))
	w := witness{topic: loaded, saved: make(chan bool, 1)}
	consumer, err := loaded.Subscribe(Subscribe{
		Attach: dispatch.Attach{Compacted: true, Sink: w}, Subscription: "s", Durable: true, Start: Start{ID: new(entry.Earliest)}, Client: w,
	})
	testkit.Must(t, err)
	consumer.Flow(1, func(error) {})
	if !testkit.Receive(t, "the entry", w.saved) {
		t.Fatal("the next owner would take the subscription for new, and spare it tombstones that it needs")
	}
}
