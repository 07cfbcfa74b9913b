package topic

import (
	"cmp"
	"errors"
)

var errNoOpenLedger = errors.New("this broker's lease is in doubt, and the topic has no open ledger to ask the bookies about")

// Verify gives the topic up unless its bookies say that nobody else has loaded it. An owner that
// writes finds that out by itself; an idle one would go on serving a stale view.
func (t *Topic) Verify() {
	t.loop.Post(func() {
		if !t.verifying {
			t.verifying = true
			t.whenSure(func() { t.verifying = false })
		}
	})
}

// whenSure calls then once the topic is known to be ours still, or has ended.
func (t *Topic) whenSure(then func()) {
	if t.closing || !t.config.InDoubt() {
		then()
		return
	}
	settled := func(err error) {
		if err != nil && t.config.InDoubt() {
			t.fail(err)
		}
		then()
	}
	// Every load fences both, so either will do.
	if writer := cmp.Or(t.log.Writer(), t.state.Writer()); writer != nil {
		writer.Probe(settled)
	} else {
		settled(errNoOpenLedger)
	}
}
