//go:build chaos && linux

package chaos

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/workload"
)

func TestUnderReplicationHealsAroundALostLedger(t *testing.T) {
	t.Parallel()
	const messages, repairLimit = 50, time.Minute
	// Nothing moves until the operator says so.
	r := prepareHealing(t, cluster.Config{Shape: shape(3, 1), WithSpare: true, BrokerFlags: []string{"--repair-after", "1h"}})
	r.heal()
	broker, closed, open := r.Brokers[0], workload.Topic{Name: "closed"}, workload.Topic{Name: "open"}
	r.publish(broker, workload.Producer{Name: "closed", Topic: closed}, messages)
	r.admin(http.MethodPut, "/admin/v2/persistent/public/default/closed/unload", "")
	r.publish(broker, workload.Producer{Name: "open", Topic: open}, messages)
	r.admin(http.MethodPut, "/admin/v2/namespaces/public/frail", "")
	r.admin(http.MethodPost, "/admin/v2/namespaces/public/frail/persistence", `{"bookkeeperEnsemble":1,"bookkeeperWriteQuorum":1,"bookkeeperAckQuorum":1}`)
	// It is to be lost, so it stays out of the history.
	single := workload.Producer{Name: "single", Topic: workload.Topic{Name: "persistent://public/frail/single"}}
	testkit.Must(t, single.Publish(r.context(), r.connect(workload.Patient, broker), history.NewRecorder(), messages))
	var victim *cluster.Process
	for _, ledger := range r.ledgers() {
		if len(ledger.Ensemble) == 1 {
			victim = ledger.Ensemble[0]
		} else if (ledger.Entries > 0) != strings.HasSuffix(ledger.Topic, closed.Name) {
			t.Fatalf("the ledger of %s has %d entries in its record", ledger.Topic, ledger.Entries)
		}
	}
	// The fourth joins only now, so that the first three hold everything.
	testkit.Must(t, r.Spare.Start())
	r.awaitRepair("the fourth bookie answers", func(s cluster.Repair) bool { return s.Of(r.Spare).Answers })

	victim.Kill()
	r.logf("a bookie is dead")
	began := time.Now()
	r.admin(http.MethodPost, "/varve/bookies/"+victim.BookieAddress()+"/decommission", "")
	waiting := r.awaitRepair("the rest is repaired", func(s cluster.Repair) bool { return !s.At(victim)[0].Answers && s.UnderReplicated == 0 })
	if waiting.At(victim)[0].Retired {
		t.Error("it is retired with the only copy, though nobody gave it up")
	}
	r.admin(http.MethodPost, "/varve/bookies/"+victim.BookieAddress()+"/decommission?giveUp=true", "")
	status := r.awaitRepair("the bookie is decommissioned", func(s cluster.Repair) bool { return s.At(victim)[0].Retired })
	if took := time.Since(began); took > repairLimit || status.UnderReplicated > 0 {
		t.Errorf("after %v, %d ledgers are short of copies", took, status.UnderReplicated)
	}
	if losses := status.Storage().Losses; len(losses) != 1 || !strings.Contains(losses[0], "public/frail/single") {
		t.Errorf("the losses are %s; want the single copy", losses)
	}

	for _, original := range r.Bookies {
		original.Kill()
	}
	r.logf("it is decommissioned, and only the fourth is left")
	broker.Kill() // For its cache.
	testkit.Must(t, broker.Start())
	r.awaitReady(broker)
	for _, topic := range []workload.Topic{closed, open} {
		r.awaitReading(fmt.Sprint("reader of ", topic.Name), broker, topic)
	}

	for _, original := range r.Bookies {
		if original != victim {
			testkit.Must(t, original.Start())
			r.awaitReady(original)
		}
	}
	r.startActors(workload.Patient, workload.Producer{Name: "closed again", Topic: closed}, workload.Producer{Name: "open again", Topic: open})
	r.mustHeal = false // The single copy stays lost.
	r.verify(2 * messages)
}
