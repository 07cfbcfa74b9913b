//go:build chaos && linux

package chaos

import (
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/schedule"
)

// pair is two clusters that replicate to each other, in the order of schedule.Clusters.
type pair [2]*run

// startPair returns once every server is ready. The clusters are not linked yet.
func startPair(t *testing.T, configs [2]cluster.Config) pair {
	configs[0].Name, configs[1].Name = schedule.Clusters[0], schedule.Clusters[1]
	return joinPair(prepare(t, configs[0]), prepare(t, configs[1]))
}

func joinPair(first, second *run) pair {
	p := pair{first, second}
	for _, r := range p {
		testkit.Must(r.t, r.Heal())
	}
	p[1].workload.Recorder = p[0].workload.Recorder.Sibling()
	p[0].remote, p[1].remote = p[1], p[0]
	p.heal()
	return p
}

func (p pair) link() {
	p[0].t.Helper()
	testkit.Must(p[0].t, p[0].Link(p[0].context(), p[1].Cluster))
}

func (p pair) heal() {
	for _, r := range p {
		r.heal()
	}
}

// inTurn goes on after an error, so that the verdict has all that it can get.
func (p pair) inTurn(steps ...func(*run) error) {
	for _, step := range steps {
		for _, r := range p {
			if err := step(r); err != nil {
				r.t.Error(r.label(), err)
			}
		}
	}
}

func (p pair) apply(plan schedule.Linked, topics []string) {
	var underWay sync.WaitGroup
	for side, r := range p {
		underWay.Go(func() {
			if err := r.Apply(r.t.Context(), plan[side].Faults, topics, r.logf); err != nil {
				r.t.Error(r.label(), err)
			}
		})
	}
	underWay.Wait()
}

// verify is run.verify for both. It seals the topics as soon as the links say that they are up to
// date, so a status that says so too early shows as a loss.
func (p pair) verify(leastConfirmed [2]int) {
	for _, r := range p {
		r.noteHealed()
	}
	// The second wait is for the last acks.
	p.inTurn((*run).finishSending, (*run).awaitLink, (*run).finishReceiving, (*run).awaitLink, (*run).readBack, (*run).auditStore, (*run).auditBookies)
	for side, r := range p {
		for _, violation := range r.brokenPromises(append(check.Replication(), check.Enough(leastConfirmed[side]))...) {
			r.t.Error(r.label(), violation)
		}
	}
}

func (r *run) awaitLink() error {
	r.logf("waiting for the link")
	// The command gives up first, and says why.
	return r.AwaitLink(r.context(), patience*9/10)
}
