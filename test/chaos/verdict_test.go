//go:build chaos && linux

package chaos

import (
	"cmp"
	"errors"
	"slices"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/workload"
)

// verify ends a run whose faults are over, and fails the test for each broken promise.
func (r *run) verify(leastConfirmed int, more ...check.Check) {
	r.t.Helper()
	for _, violation := range r.judge(append(more, check.Enough(leastConfirmed))...) {
		r.t.Error(violation)
	}
}

func (r *run) judge(more ...check.Check) []check.Violation {
	r.t.Helper()
	r.noteHealed()
	// A client that is stuck does not excuse the servers from the rest.
	if err := errors.Join(r.finishSending(), r.finishReceiving(), r.readBack(), r.auditStore(), r.auditBookies()); err != nil {
		r.t.Error(err)
	}
	return r.brokenPromises(more...)
}

// noteHealed counts the first time.
func (r *run) noteHealed() {
	recorder := r.workload.Recorder
	recorder.Record(func(h *history.History) { h.Healed = cmp.Or(h.Healed, recorder.Now()) })
}

func (r *run) brokenPromises(more ...check.Check) []check.Violation {
	checks := check.Standard(more...)
	if r.Store != nil {
		checks = append(checks, check.Offloading()...)
	}
	if r.mustHeal {
		checks = append(checks, check.Healing()...)
	}
	h, outcomes, repeats := r.history(), map[history.Outcome]int{}, 0
	for _, send := range h.Sends {
		if outcomes[send.Outcome]++; send.IsRepeat() {
			repeats++
		}
	}
	r.logf("judging sends %v with %d repeats, %d chunks, %d reads, %d deliveries and %d acks", outcomes, repeats, len(h.Chunks), len(h.Reads), len(h.Deliveries), len(h.Acks))
	return check.Run(h, checks...)
}

// giveTime waits for a promise that needs time. If it stays broken, the verdict says so.
func (r *run) giveTime(promise check.Check) {
	r.eventually(func() bool {
		h := r.history()
		return len(h.Surrenders) > 0 || check.Run(h, promise) == nil
	})
}

// received counts each message once for each reader and subscription that has had it.
func (r *run) received() int {
	type receipt struct {
		by string
		id history.ID
	}
	h, distinct := r.history(), map[receipt]bool{}
	for _, read := range h.Reads {
		distinct[receipt{read.Reader, read.ID}] = true
	}
	for _, delivery := range h.Deliveries {
		distinct[receipt{delivery.Subscription, delivery.ID}] = true
	}
	return len(distinct)
}

// finishSending restarts nothing: the clients that saw the faults must get on by themselves.
func (r *run) finishSending() error {
	r.giveTime(check.Progress)
	r.logf("stopping the producers")
	return r.workload.StopSending(r.context())
}

func (r *run) finishReceiving() error {
	err := r.workload.Seal(r.context(), r.connect(workload.Impatient, r.Brokers...))
	// How long a backlog takes depends on the machine, so the wait goes on while it shrinks.
	for before := -1; before < r.received(); r.giveTime(check.Drained) {
		before = r.received()
	}
	return errors.Join(err, r.workload.StopReceiving(r.context()))
}

// readBack reads from the brokers that saw the faults, and then from new ones, which know only what was stored.
func (r *run) readBack() error {
	r.logf("reading back")
	err := r.workload.ReadToEnd(r.context(), r.connect(workload.Impatient, r.Brokers[0]))
	for _, broker := range r.Brokers {
		broker.Kill()
		testkit.Must(r.t, broker.Start())
		r.awaitReady(broker)
	}
	// Only now, so that the first reading meets ledgers in every place, and some on the move.
	err = errors.Join(err, r.catchUpStore())
	r.logf("reading back from new brokers")
	client := r.connect(workload.Impatient, r.Brokers[len(r.Brokers)-1])
	return errors.Join(err, r.workload.ReadToEnd(r.context(), client), r.workload.TakeWhatIsLeft(r.context(), client), r.listChunks())
}

func (r *run) listChunks() error {
	ctx := r.context()
	return r.workload.ListChunks(ctx, func(topic string) (string, error) {
		owner, err := r.Owner(ctx, topic)
		if err != nil {
			return "", err
		}
		return cluster.ServiceURL(owner), nil
	})
}

// wantCaught is verify for a server with a known bug.
func (r *run) wantCaught(promise check.Check) {
	r.t.Helper()
	r.wantAmong(r.judge(), promise)
}

func (r *run) wantAmong(violations []check.Violation, promise check.Check) {
	r.t.Helper()
	caught := slices.IndexFunc(violations, func(v check.Violation) bool { return v.Promise == promise.Promise })
	if caught < 0 {
		r.t.Fatalf("the checker finds that %s, and says only %v", promise.Promise, violations)
	}
	r.t.Logf("as it should, the checker says: %v", violations[caught])
}
