//go:build chaos && linux

package chaos

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

func TestEverythingLong(t *testing.T) { runLong(t, runEverythingSeed) }

// runEverythingSeed has every kind of client at once on one cluster, which deduplicates, offloads, repairs its disks, and
// replicates all its topics to a small one that has no faults. Each kind has a history and a verdict of its own.
func runEverythingSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.GenerateWithDisks(4*seed+1+seed%2, length) // Those have a store.
	explainFailure(t, "chaos-everything", seed, length, plan)
	config := configWith(plan, "--dedup", "on")
	config.Name, config.BookieFlags, config.DiskBytes, config.WithSpare = schedule.Clusters[0], []string{"--min-free", "16MiB"}, 100*mib, true
	linked := joinPair(prepareHealing(t, config), prepare(t, cluster.Config{
		Name: schedule.Clusters[1], Shape: schedule.Shape{schedule.Etcd: 1, schedule.Bookie: 1, schedule.Broker: 1}, BrokerFlags: []string{"--quorum", "1/1/1", "--dedup", "on"},
	}))
	first := linked[0]
	stock, sdk, pipeline := first.beside("stock"), first.beside("sdk"), first.beside("pipeline")

	parts := linked.startOn(true, workload.Topic{Name: "linked"})
	linked.link()
	parts = slices.Concat(parts, stock.startEverything(workload.Impatient, true), sdk.startSDKActors(int(seed%2), "sdk-"))
	pipeline.startPipeline(seed)
	queues := first.beside("queues").startJobs()
	first.admin(http.MethodPost, "/admin/v2/persistent/public/default/"+jobs.Name+"/retention", `{"retentionTimeInMinutes": 0, "retentionSizeInMB": 0}`)
	parts = slices.Concat(parts, orders.Parts(), invoices.Parts(), balances.Parts(), jobs.Parts(), deadJobs.Parts(), forwarded.Parts())

	judged, before := []*run{first, linked[1], stock, sdk, pipeline}, map[*run]int{}
	for _, r := range judged {
		r.awaitProgress()
		before[r], r.othersTopics = r.confirmedSince(0), parts
	}
	if err := first.Apply(t.Context(), plan.Faults, parts, first.logf); err != nil {
		t.Error(err)
	}
	first.heal()

	// All stop sending before any verdict restarts the brokers, or audits the store.
	for _, r := range judged {
		r.noteHealed()
	}
	for _, r := range judged {
		testkit.Must(t, r.finishSending())
	}
	for _, problem := range queues.judge() {
		t.Error(problem)
	}
	enough := func(r *run) int { return before[r] + int(length.Seconds()) }
	for _, violation := range pipeline.judgePipeline(check.Enough(enough(pipeline)), check.EnoughTransactions(workers+int(length.Seconds())/10)) {
		t.Error(violation)
	}
	stock.verify(enough(stock))
	sdk.verify(enough(sdk))
	linked.verify([2]int{enough(first), enough(linked[1])})
}

// beside gives the cluster more clients, with a history of their own.
func (r *run) beside(name string) *run {
	log, err := os.Create(filepath.Join(filepath.Dir(r.journal.Name()), "clients-"+name+".log"))
	testkit.Must(r.t, err)
	other := &run{Cluster: r.Cluster, t: r.t, journal: r.journal, clients: name, workload: workload.New(slog.New(slog.NewTextHandler(log, nil)))}
	r.t.Cleanup(func() {
		if other.workload.Close(); r.t.Failed() {
			other.keepHistory(filepath.Join(filepath.Dir(log.Name()), "history-"+name+".json"))
		}
		testkit.Must(r.t, log.Close())
	})
	return other
}
