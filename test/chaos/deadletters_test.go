//go:build chaos && linux

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

var (
	jobs      = workload.Topic{Name: "jobs", Partitions: 2}
	deadJobs  = workload.Topic{Name: "dead-jobs", Partitions: 2}
	forwarded = workload.Topic{Name: "forwarded"}
)

// Every subscription but the one that forwards has the same topic for dead letters. Job n has the key n%10, and
// each subscription must move exactly the jobs that its function picks, for one reason.
var jobQueues = map[string]struct {
	queue.Settings
	moves  func(n int) bool
	reason queue.Reason
}{
	"nacks":    {queue.Settings{MaxDeliveries: 2, Backoff: 10 * time.Millisecond}, func(n int) bool { return n%5 == 0 }, queue.DeliveryLimit},
	"rejects":  {queue.Settings{Bindings: []queue.Binding{queue.Key("1"), queue.Key("2"), queue.Key("3")}}, func(n int) bool { return n%10 == 2 }, queue.Rejected},
	"expires":  {queue.Settings{Bindings: []queue.Binding{queue.Key("4"), queue.Key("5")}, TTL: 200 * time.Millisecond}, func(n int) bool { return n%10 == 4 || n%10 == 5 }, queue.Expired},
	"forwards": {queue.Settings{Bindings: []queue.Binding{queue.Key("7")}, Forward: forwarded.Name}, func(n int) bool { return n%10 == 7 }, ""},
}

// This seed kills a broker, freezes the bookies and makes two partitions within five seconds.
func TestQueuesFixedSeed(t *testing.T) {
	t.Parallel()
	runQueuesSeed(t, 87, 4*time.Second)
}

func TestQueuesLong(t *testing.T) { runLong(t, runQueuesSeed) }

func runQueuesSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.Generate(seed, length)
	explainFailure(t, "chaos-queues", seed, length, plan)
	r := prepare(t, configWith(plan, "--retention", "10GiB"))
	r.heal()
	j := r.startJobs()
	if err := r.Apply(t.Context(), plan.Faults, slices.Concat(jobs.Parts(), deadJobs.Parts(), forwarded.Parts()), r.logf); err != nil {
		t.Error(err)
	}
	r.heal()
	for _, problem := range j.judge() {
		t.Error(problem)
	}
}

// The owners of the jobs die after the dead letters are stored, and before they have saved that.
func TestQueuesCheckerCatchesAServerThatRepeatsDeadLetters(t *testing.T) {
	t.Parallel()
	repeatsLookNew := testkit.Bug{File: "broker/internal/topic/queue_outbox.go", Right: "t.claim.Record().GetCreatedUnixMillis()", Wrong: "t.loop.Now().UnixMilli()"}
	r := prepare(t, cluster.Config{Binary: buildWith(t, repeatsLookNew), Shape: shape(3, 1), BrokerFlags: []string{"--retention", "10GiB"}})
	r.heal()
	j := r.startJobs()
	for kills := 0; kills < 10 && len(j.moved().problems) == 0; kills++ {
		r.await("messages are moving", func() bool { return r.metric("varve_moved_messages_total", r.Brokers...) > 50 })
		r.Brokers[0].Kill()
		r.heal()
	}
	if problems := j.judge(); !slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, "twice") }) {
		t.Errorf("the checker found %q", problems)
	}
}

type jobRun struct {
	*run
	sdk      *client.Client
	producer *client.Producer
	stop     context.CancelFunc
	sending  sync.WaitGroup

	mu        sync.Mutex
	confirmed []int
	// done is what each subscription's consumers have acknowledged.
	done map[string]map[int]bool
}

func (r *run) startJobs() *jobRun {
	r.create(jobs)
	r.create(deadJobs)
	sdk, err := client.New(cluster.GRPCAddresses(r.Brokers...))
	testkit.Must(r.t, err)
	var consuming sync.WaitGroup
	ctx, end := context.WithCancel(context.Background())
	r.t.Cleanup(func() {
		end()
		consuming.Wait()
		testkit.Must(r.t, sdk.Close())
	})
	j := &jobRun{run: r, sdk: sdk, done: map[string]map[int]bool{"nacks": {}, "rejects": {}}}
	for name, q := range jobQueues {
		if q.Forward == "" {
			q.DeadLetter = deadJobs.Name
		}
		testkit.Must(r.t, sdk.CreateQueue(r.context(), jobs.Name, name, q.Settings))
	}

	stock, err := r.connect(workload.Impatient, r.Brokers...).Subscribe(pulsar.ConsumerOptions{Topic: jobs.Name, SubscriptionName: "nacks", Type: pulsar.Shared, NackRedeliveryDelay: 30 * time.Millisecond})
	testkit.Must(r.t, err)
	consuming.Go(func() {
		for m, err := stock.Receive(ctx); err == nil; m, err = stock.Receive(ctx) {
			j.handle("nacks", m.Payload(), func() { _ = stock.Ack(m) }, func() { stock.Nack(m) })
		}
	})
	own, err := sdk.Subscribe(r.context(), jobs.Name, "rejects", client.ConsumerType(client.KeyShared))
	testkit.Must(r.t, err)
	consuming.Go(func() {
		for d, err := own.Receive(ctx); err == nil; d, err = own.Receive(ctx) {
			j.handle("rejects", d.Payload, d.Ack, d.Reject)
		}
	})

	j.producer, err = sdk.Producer(r.context(), jobs.Name, client.MixKeys(), client.Compress(client.Zstd))
	testkit.Must(r.t, err)
	sending, stop := context.WithCancel(ctx)
	j.stop = stop
	j.sending.Go(func() { j.send(sending) })
	r.await("every subscription moves messages", func() bool { return len(j.moved().by) == len(jobQueues) })
	return j
}

func (j *jobRun) handle(subscription string, payload []byte, succeed, fail func()) {
	n, _ := strconv.Atoi(string(payload))
	if jobQueues[subscription].moves(n) {
		fail()
		return
	}
	j.mu.Lock()
	j.done[subscription][n] = true
	j.mu.Unlock()
	succeed()
}

func (j *jobRun) send(ctx context.Context) {
	ticks := time.NewTicker(40 * time.Millisecond)
	defer ticks.Stop()
	for next := 0; ctx.Err() == nil; <-ticks.C {
		for range 7 {
			n := next
			next++
			job := client.Message{Key: fmt.Sprint(n % 10), Payload: fmt.Append(nil, n)}
			if n%31 == 0 {
				job.DeliverAt = time.Now().Add(time.Second)
			}
			// One that is not taken is not confirmed.
			_ = j.producer.PublishAsync(ctx, job, func(_ client.ID, err error) {
				j.mu.Lock()
				defer j.mu.Unlock()
				if err == nil {
					j.confirmed = append(j.confirmed, n)
				}
			})
		}
	}
}

type movedJobs struct {
	by       map[string]map[int]bool
	problems []string
}

func (j *jobRun) moved() movedJobs {
	m := movedJobs{by: map[string]map[int]bool{}}
	for _, topic := range []string{deadJobs.Name, forwarded.Name} {
		for d, err := range j.sdk.Read(j.context(), topic, client.Earliest()) {
			testkit.Must(j.t, err)
			n, _ := strconv.Atoi(string(d.Payload))
			name := cmp.Or(d.Properties[queue.PropertyDeadSubscription], "forwards")
			if m.by[name] == nil {
				m.by[name] = map[int]bool{}
			}
			if q := jobQueues[name]; m.by[name][n] {
				m.problems = append(m.problems, fmt.Sprintf("%s has moved job %d twice", name, n))
			} else if !q.moves(n) || d.Properties[queue.PropertyDeadReason] != string(q.reason) {
				m.problems = append(m.problems, fmt.Sprintf("%s has moved job %d, with %v", name, n, d.Properties))
			}
			m.by[name][n] = true
		}
	}
	return m
}

func (j *jobRun) judge() []string {
	j.stop()
	j.sending.Wait()
	testkit.Must(j.t, j.producer.Close(j.context()))
	var stats struct {
		Subscriptions map[string]struct{ MsgBacklog, MsgMoving int }
	}
	if !j.eventually(func() bool {
		reply, err := j.Request(j.context(), j.Brokers[0], http.MethodGet, "/admin/v2/persistent/public/default/"+jobs.Name+"/partitioned-stats", "")
		settled := err == nil && json.Unmarshal([]byte(reply), &stats) == nil
		for _, s := range stats.Subscriptions {
			settled = settled && s.MsgBacklog+s.MsgMoving == 0
		}
		return settled
	}) {
		return []string{fmt.Sprintf("the subscriptions stay at %+v", stats.Subscriptions)}
	}
	m := j.moved()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, n := range j.confirmed {
		for name, q := range jobQueues {
			consumed := name == "nacks" || name == "rejects" && 1 <= n%10 && n%10 <= 3
			if q.moves(n) && !m.by[name][n] || !q.moves(n) && consumed != j.done[name][n] {
				m.problems = append(m.problems, fmt.Sprintf("%s has lost job %d, or was given it unbound", name, n))
			}
		}
	}
	j.logf("%d jobs were confirmed; %d, %d and %d were dead letters, and %d were forwarded", len(j.confirmed), len(m.by["nacks"]), len(m.by["rejects"]), len(m.by["expires"]), len(m.by["forwards"]))
	if err := j.Crashes(); err != nil {
		m.problems = append(m.problems, err.Error())
	}
	return m.problems[:min(len(m.problems), 20)]
}
