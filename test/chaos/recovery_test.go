//go:build chaos && linux

package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/network"
	"github.com/varve-io/varve/test/chaos/workload"
)

// pastAddTimeout is well over the 5 s for which a broker lets a bookie be silent.
const pastAddTimeout = 8 * time.Second

func (r *run) ledgers() []cluster.Ledger {
	r.t.Helper()
	ledgers, err := r.Ledgers(r.context())
	testkit.Must(r.t, err)
	return ledgers
}

// openOnce returns a producer that never sends a message again.
func (r *run) openOnce(through *cluster.Process) *workload.Sender {
	r.t.Helper()
	producer := workload.Producer{Name: "once", Topic: oneTopic, NoResend: true}
	sender, err := producer.Open(r.context(), r.connect(workload.Patient, through), r.workload.Recorder)
	testkit.Must(r.t, err)
	return sender
}

func TestRecoveryWithABookieDeadOrHung(t *testing.T) {
	t.Parallel()
	for quorum, bookies := range map[string]int{"2/2/2": 3, "3/3/2": 4} {
		for state, fault := range map[string]func(*cluster.Process){"dead": (*cluster.Process).Kill, "hung": (*cluster.Process).Freeze} {
			for _, entries := range []int{10, 0} {
				t.Run(fmt.Sprintf("%c of %d bookies, one %s, %d entries", quorum[0], bookies, state, entries), func(t *testing.T) {
					t.Parallel()
					recoverWithoutABookie(start(t, shape(bookies, 2), "--quorum", quorum), entries, fault)
				})
			}
		}
	}
}

func recoverWithoutABookie(r *run, entries int, fault func(*cluster.Process)) {
	owner, other := r.owner(oneTopic)
	liftCut := func() {}
	if entries > 0 {
		r.publish(owner, workload.Producer{Name: "before", Topic: oneTopic}, entries)
	} else {
		// A ledger is created by its first write, so it is empty only if that write reaches no bookie.
		liftCut = r.impose(network.Cut, only(owner), r.Bookies)
		testkit.Must(r.t, r.openOnce(owner).Send(r.context(), 1))
		r.await("there is a ledger", func() bool { return len(r.ledgers()) > 0 })
	}
	owner.Kill()
	fault(r.ledgers()[0].Ensemble[0])

	r.logf("the owner and a bookie are gone")
	r.awaitTakeover(other)
	r.publish(other, workload.Producer{Name: "after", Topic: oneTopic}, 10)
	r.logf("the topic takes writes")
	if recovered := r.metric("varve_ledger_recoveries_total", other); recovered != 1 {
		r.t.Errorf("%d ledgers were recovered; want 1", recovered)
	}

	// The bookie stays away to the end.
	liftCut()
	testkit.Must(r.t, owner.Start())
	r.awaitReady(owner)
	r.verify(entries + 10)
}

// The eleventh entry fills its ledger. The bookies store it, and the owner hears neither from them nor from etcd.
func TestWriteOfUnknownOutcomeIsStoredOnce(t *testing.T) {
	t.Parallel()
	for name, lease := range map[string]string{"the owner keeps its lease": "20s", "the owner loses its lease": "3s"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With a spare bookie, the owner also tries to change the ensemble.
			r := start(t, shape(4, 2), "--ledger-max-entries", "11", "--lease", lease)
			owner, _ := r.owner(oneTopic)
			sender := r.openOnce(owner)
			testkit.Must(t, sender.Send(r.context(), 10))
			testkit.Must(t, sender.Settle(r.context()))
			storedCopies := func() int { return r.metric("varve_bookie_records_total", r.Bookies...) }
			r.await("each entry has its three copies", func() bool { return storedCopies() >= 30 })
			before := storedCopies()

			r.impose(network.Drop, r.Bookies, only(owner))
			r.impose(network.Cut, only(owner), r.Etcd)
			testkit.Must(t, sender.Send(r.context(), 1))
			r.await("the bookies have the entry", func() bool { return storedCopies() >= before+3 })
			time.Sleep(pastAddTimeout)
			if confirmed := r.confirmedSince(0); confirmed != 10 {
				t.Fatalf("%d sends are confirmed, and the bookies have answered for 10", confirmed)
			}
			r.heal()
			r.verify(10, check.NoRepeats)

			// Reading back has closed every ledger. One entry is the mark at the topic's end.
			entries := int64(-1)
			for _, ledger := range r.ledgers() {
				entries += ledger.Entries
			}
			if entries != 11 {
				t.Errorf("the ledgers have %d entries; want 11", entries)
			}
		})
	}
}
