//go:build chaos && linux

package chaos

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

const (
	workers = 4
	// compactionThreshold is about half a second of outputs.
	compactionThreshold = 4096
)

// The pipeline's input, and its two outputs. The second is compacted.
var (
	orders   = workload.Topic{Name: "orders", Deduplicated: true}
	invoices = workload.Topic{Name: "invoices", Partitions: 2, Deduplicated: true}
	balances = workload.Topic{Name: "balances", Deduplicated: true}
)

// This seed kills a broker, freezes the bookies and makes two partitions within five seconds.
func TestTxnFixedSeed(t *testing.T) {
	t.Parallel()
	runTxnSeed(t, 87, 4*time.Second)
}

func TestTxnLong(t *testing.T) { runLong(t, runTxnSeed) }

func runTxnSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.Generate(seed, length)
	explainFailure(t, "chaos-txn", seed, length, plan)
	r := prepare(t, configWith(plan, "--dedup", "on"))
	r.heal()
	r.startPipeline(seed)
	before := r.confirmedSince(0)
	if err := r.Apply(t.Context(), plan.Faults, slices.Concat(orders.Parts(), invoices.Parts(), balances.Parts()), r.logf); err != nil {
		t.Error(err)
	}
	r.heal()
	// The workers are offered 60 inputs a second, and stall while any broker is away.
	for _, violation := range r.judgePipeline(check.Enough(before+int(length.Seconds())), check.EnoughTransactions(workers+int(length.Seconds())/2)) {
		t.Error(violation)
	}
}

func TestTxnCheckerCatchesAServerThatForgetsAborts(t *testing.T) {
	t.Parallel()
	forgetsAborts := testkit.Bug{File: "broker/internal/topic/txn_outcomes.go", Right: "End(s.Txn, s.Outcome == Aborted)", Wrong: "End(s.Txn, false)"}
	r := prepare(t, cluster.Config{Binary: buildWith(t, forgetsAborts), Shape: shape(3, 1), BrokerFlags: []string{"--dedup", "on"}})
	r.heal()
	r.startPipeline(1)
	r.wantAmong(r.judgePipeline(), check.NoAbortedRead)
}

// startPipeline returns once every actor has done something.
func (r *run) startPipeline(seed uint64) {
	r.t.Helper()
	r.create(invoices)
	r.admin(http.MethodPut, "/admin/v2/persistent/public/default/"+balances.Name, "")
	r.admin(http.MethodPost, "/admin/v2/persistent/public/default/"+balances.Name+"/compactionThreshold", fmt.Sprint(compactionThreshold))
	for i := range uint64(workers) {
		client, err := r.workload.ConnectForTransactions(cluster.ServiceURL(r.Brokers...), workload.Impatient)
		testkit.Must(r.t, err)
		r.workload.Start(client, workload.Worker{
			Name: fmt.Sprint("worker", i), Subscription: "workers", Input: orders, Outputs: []workload.Topic{invoices, balances}, Batched: i%2 == 0, Seed: seed*workers + i,
		})
	}
	actors := []workload.Actor{
		workload.Producer{Name: "orders-batched", Topic: orders, Batched: true, PerSecond: 50},
		workload.Producer{Name: "orders-single", Topic: orders, PerSecond: 10},
		workload.Viewer{Name: "viewer", Topic: balances.Name},
	}
	for _, part := range slices.Concat(invoices.Parts(), balances.Parts()) {
		actors = append(actors,
			workload.Consumer{Name: part + "-steady", Topic: workload.Topic{Name: part}, Subscription: "shared", Type: pulsar.Shared},
			workload.Tail{Name: part + "-tail", Topic: part},
		)
	}
	r.startActors(workload.Impatient, actors...)
	r.awaitProgress()
}

// judgePipeline is judge with more steps. The outputs are sealed only once the workers have nothing left to do.
func (r *run) judgePipeline(more ...check.Check) []check.Violation {
	r.t.Helper()
	r.noteHealed()
	sendingErr := r.finishSending()
	r.awaitOutputs()
	r.logf("sealing the topics")
	receivingErr := r.finishReceiving()
	// The brokers that saw the faults must finish every transaction, and new ones must know how each ended.
	unfinished, listErr := r.awaitFinished()
	if err := errors.Join(sendingErr, receivingErr, listErr, r.readView(false), r.readBack(), r.inquire(unfinished), r.readView(true), r.auditStore()); err != nil {
		r.t.Error(err)
	}
	h, endings := r.history(), map[string]int{}
	for i, t := range h.Transactions {
		endings[fmt.Sprint(t.Told, "/", h.Inquest.Endings[i])]++
	}
	r.logf("judging transactions, as told to workers and by coordinators: %v", endings)
	return r.brokenPromises(append(check.Pipeline(), more...)...)
}

// awaitOutputs goes on for as long as the backlog shrinks. If some never come, the verdict says so.
func (r *run) awaitOutputs() {
	for owed := math.MaxInt; owed > 0; {
		before := owed
		if !r.eventually(func() bool {
			time.Sleep(200 * time.Millisecond) // A look at a long history takes CPU from the workers.
			owed = 0
			for _, violation := range check.Run(r.history(), check.PipelineDrained) {
				owed = violation.Count
			}
			return owed < before
		}) {
			return
		}
	}
}

func (r *run) awaitFinished() (unfinished []string, err error) {
	r.eventually(func() bool {
		unfinished, err = r.Unfinished(r.context())
		return err == nil && len(unfinished) == 0
	})
	return unfinished, err
}

// inquire asks about every transaction, and not only those whose outcome is unknown.
func (r *run) inquire(unfinished []string) error {
	all, ctx := r.history().Transactions, r.context()
	inquest := &history.Inquest{Endings: make([]history.Ending, len(all)), Unfinished: unfinished}
	var questions errgroup.Group
	questions.SetLimit(4)
	for i, t := range all {
		questions.Go(func() (err error) {
			inquest.Endings[i], err = r.Ending(ctx, r.Brokers[i%len(r.Brokers)], t.ID)
			return err
		})
	}
	err := questions.Wait()
	r.workload.Recorder.Record(func(h *history.History) { h.Inquest = inquest })
	return err
}

// readView reads what the threshold alone has made of the compacted output, or with exact what a compaction of all of it makes.
func (r *run) readView(exact bool) error {
	if exact {
		r.admin(http.MethodPut, "/admin/v2/persistent/public/default/"+balances.Name+"/compaction", "")
	}
	var (
		status cluster.Compaction
		err    error
	)
	if !r.eventually(func() bool {
		status, err = r.Compaction(r.context(), balances.Name)
		return err == nil && status.Status == "SUCCESS" && status.Values > 0
	}) {
		return errors.Join(err, fmt.Errorf("the compaction of %s stays at %+v", balances.Name, status))
	}
	return r.workload.ReadView(r.context(), r.connect(workload.Impatient, r.Brokers...), balances.Name, exact)
}
