//go:build chaos && linux

package chaos

import (
	"context"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/network"
	"github.com/varve-io/varve/test/chaos/workload"
)

const (
	revocations = "varve_broker_revocations_total"
	recoveries  = "varve_ledger_recoveries_total"
)

// owners is the succession of owners that each broker has named for each topic.
type owners map[question][]string

type question struct {
	asked *cluster.Process
	topic string
}

func (r *run) newOwners(topics ...workload.Topic) owners {
	r.t.Helper()
	seen := owners{}
	for _, topic := range topics {
		for _, asked := range r.Brokers {
			owner, err := r.Lookup(r.context(), asked, topic.Name)
			testkit.Must(r.t, err)
			seen[question{asked, topic.Name}] = []string{owner.Name}
		}
	}
	return seen
}

// watch is how a fault's time is spent. A broker may hold a lookup, which is no move.
func (r *run) watch(seen owners, length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		for q, before := range seen {
			ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
			if owner, err := r.Lookup(ctx, q.asked, q.topic); err == nil && owner.Name != before[len(before)-1] {
				seen[q] = append(before, owner.Name)
				r.logf("%s says that %s has moved to %s", q.asked.Name, q.topic, owner.Name)
			}
			cancel()
		}
	}
}

// wantNoFlapping allows each topic one move, which a failover or balancing may make.
func (r *run) wantNoFlapping(seen owners) {
	r.t.Helper()
	for q, succession := range seen {
		if len(succession) > 2 {
			r.t.Errorf("%s saw %s flap: %v", q.asked.Name, q.topic, succession)
		}
	}
}

func (r *run) leasesLost() (count int) {
	r.t.Helper()
	for _, broker := range r.Brokers {
		log, err := broker.Log()
		testkit.Must(r.t, err)
		count += strings.Count(log, "taken for dead")
	}
	return count
}

func (r *run) wantNoFailover() {
	r.t.Helper()
	if lost, revoked, recovered := r.leasesLost(), r.metric(revocations, r.Brokers...), r.metric(recoveries, r.Brokers...); lost+revoked+recovered > 0 {
		r.t.Errorf("%d leases were lost, %d revoked, and %d ledgers recovered", lost, revoked, recovered)
	}
}

// It outlasts the minute for which the victim is exempt. As a subtest it could start last, and run on alone.
func TestSteadyOneWayRejectRevokesAtMostOnce(t *testing.T) {
	t.Parallel()
	wantOneRevocationAtMost(t, func(r *run, seen owners, from, victim []*cluster.Process) {
		r.impose(network.Reject, from, victim)
		r.watch(seen, 70*time.Second)
	})
}

// Each new incarnation of the victim answers before it is refused again.
func TestOnAndOffOneWayRejectRevokesAtMostOnce(t *testing.T) {
	t.Parallel()
	wantOneRevocationAtMost(t, func(r *run, seen owners, from, victim []*cluster.Process) {
		for end := time.Now().Add(20 * time.Second); time.Now().Before(end); {
			lift := r.impose(network.Reject, from, victim)
			r.watch(seen, 2*time.Second)
			lift()
			r.watch(seen, time.Second)
		}
	})
}

// A refusal from an address that used to answer looks like death, so the first is believed.
func wantOneRevocationAtMost(t *testing.T, reject func(r *run, seen owners, from, victim []*cluster.Process)) {
	r := start(t, shape(3, 2))
	r.startMix(workload.Impatient, oneTopic)
	r.awaitProgress()
	victim, other := r.owner(oneTopic)
	r.await("the victim has answered its peer", func() bool { return r.metric("varve_broker_peers", other) == 1 })

	seen := r.newOwners(oneTopic)
	reject(r, seen, only(other), only(victim))
	r.awaitProgress()
	r.wantNoFlapping(seen)
	revoked, lost := r.metric(revocations, r.Brokers...), r.leasesLost()
	r.logf("%d revocations", revoked)
	if revoked > 1 || lost > 1 {
		t.Errorf("%d leases were revoked, and %d lost", revoked, lost)
	}
	r.heal()
	r.verify(100)
}

func TestWrongAdvertisedAddressMovesNothing(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http", "pulsar"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			r := prepare(t, cluster.Config{Shape: shape(3, 2)})
			wrong := r.Brokers[0]
			wrong.Flags = []string{"--advertised-" + protocol + "-addr", wrong.Host.Address(cluster.ClosedPort)}
			topics := []workload.Topic{{Name: "red"}, {Name: "green"}}
			// It is alone at first, so that it has a topic to lose.
			for _, p := range slices.Concat(r.Etcd, r.Bookies, only(wrong)) {
				testkit.Must(t, p.Start())
			}
			r.awaitReady(wrong)
			r.owner(topics[0])
			r.heal()
			seen := r.newOwners(topics...)
			r.startMix(workload.Impatient, topics...)

			r.watch(seen, 15*time.Second) // Three leases.
			if protocol == "http" {
				r.awaitProgress() // Only peers use that address.
			}
			r.wantNoFlapping(seen)
			r.wantNoFailover()

			testkit.Must(t, wrong.Stop())
			wrong.Flags = nil
			r.heal()
			r.verify(100)
		})
	}
}

// It is not parallel, so that the other cases are spared its load.
func TestFullCPULoadCausesNoFailover(t *testing.T) {
	const length = 20 * time.Second
	r := start(t, shape(3, 2), "--ledger-max-entries", "100")
	topics := []workload.Topic{{Name: "red"}, {Name: "green"}}
	r.startMix(workload.Patient, topics...)
	r.awaitProgress()
	seen := r.newOwners(topics...)

	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	var spinners []*exec.Cmd
	for range 4 * runtime.NumCPU() {
		spinner := exec.CommandContext(ctx, "sh", "-c", "while :; do :; done")
		testkit.Must(t, spinner.Start())
		spinners = append(spinners, spinner)
	}
	r.watch(seen, length)
	var spun time.Duration
	for _, spinner := range spinners {
		if _ = spinner.Wait(); spinner.ProcessState.Exited() {
			t.Errorf("the load ended early: %v", spinner.ProcessState)
		}
		spun += spinner.ProcessState.UserTime()
	}
	r.logf("the load took %v of %d cores", spun.Round(time.Second), runtime.NumCPU())

	r.awaitProgress()
	r.wantNoFlapping(seen)
	r.wantNoFailover()
	r.verify(100)
}
