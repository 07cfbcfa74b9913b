//go:build chaos && linux

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/network"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

// patience lets a patient client leave a silent broker, and then wait out a takeover.
const patience = 3 * workload.Patient

// run is one cluster with its clients. Its methods end the test on an error of the harness.
type run struct {
	*cluster.Cluster
	t        *testing.T
	workload *workload.Workload
	journal  *os.File
	// remote is nil unless the cluster is one of a pair.
	remote *run
	// mustHeal has the verdict want every ledger at full strength.
	mustHeal bool
	// Where several runs share a cluster, clients names this one's, and othersTopics has those of all.
	clients      string
	othersTopics []string
}

func shape(bookies, brokers int) schedule.Shape {
	return schedule.Shape{schedule.Etcd: 3, schedule.Bookie: bookies, schedule.Broker: brokers}
}

// start returns once every server is ready.
func start(t *testing.T, shape schedule.Shape, brokerFlags ...string) *run {
	r := prepare(t, cluster.Config{Shape: shape, BrokerFlags: brokerFlags})
	r.heal()
	return r
}

// prepare starts no server. A test that fails keeps its directory.
func prepare(t *testing.T, config cluster.Config) *run {
	dir, err := os.MkdirTemp("", "varve-chaos")
	testkit.Must(t, err)
	config.Dir, config.Binary = dir, cmp.Or(config.Binary, os.Getenv(binaryVariable))
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(dir, name))
		testkit.Must(t, err)
		return file
	}
	clientLog := create("clients.log")
	r := &run{t: t, journal: create("test.log"), workload: workload.New(slog.New(slog.NewTextHandler(clientLog, nil)))}
	r.Cluster, err = cluster.New(config)
	testkit.Must(t, err)
	for _, p := range r.All() {
		r.note("%s is %s", p.Name, p.Host.IP)
	}
	t.Cleanup(func() {
		// They show where a client is stuck, until it is closed.
		stacks := create("client-stacks.txt")
		testkit.Must(t, errors.Join(pprof.Lookup("goroutine").WriteTo(stacks, 1), stacks.Close()))
		r.workload.Close()
		if err := errors.Join(r.Close(), clientLog.Close(), r.journal.Close()); err != nil {
			t.Error(err)
		}
		testkit.Must(t, r.Unmount(t.Failed()))
		if !t.Failed() {
			testkit.Must(t, os.RemoveAll(dir))
			return
		}
		t.Logf("%sthe logs, the servers' data and the history are in %s", r.label(), dir)
		r.keepHistory(filepath.Join(dir, "history.json"))
	})
	return r
}

func (r *run) keepHistory(path string) {
	encoded, err := json.Marshal(r.history())
	testkit.Must(r.t, errors.Join(err, os.WriteFile(path, encoded, 0o600)))
}

// note writes to the test's own log, with both the servers' time and the history's.
func (r *run) note(format string, args ...any) (line string) {
	line = fmt.Sprintf("%5.1fs %s", r.workload.Recorder.Now().Seconds(), fmt.Sprintf(format, args...))
	_, _ = fmt.Fprintf(r.journal, "time=%s %s\n", time.Now().Format(cluster.TimeFormat), line)
	return line
}

func (r *run) logf(format string, args ...any) {
	_, _ = fmt.Fprintln(r.t.Output(), r.label()+r.note(format, args...))
}

// label tells runs apart in the test's output.
func (r *run) label() string {
	if name := cmp.Or(r.clients, r.Name); name != "" {
		return name + ": "
	}
	return ""
}

func (r *run) history() *history.History {
	h := r.workload.Recorder.Snapshot()
	if r.remote != nil {
		// Second, so that it has the send of all that the first has received.
		h.Remote = r.remote.workload.Recorder.Snapshot()
	}
	return h
}

// context ends when patience does.
func (r *run) context() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	r.t.Cleanup(cancel)
	return ctx
}

func (r *run) eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (r *run) await(what string, holds func() bool) {
	r.t.Helper()
	if !r.eventually(holds) {
		r.t.Fatalf("%stimed out waiting until %s", r.label(), what)
	}
}

func (r *run) awaitReady(servers ...*cluster.Process) {
	r.t.Helper()
	for _, p := range servers {
		r.await(p.Name+" is ready", p.Ready)
	}
}

// heal ends every fault.
func (r *run) heal() {
	r.t.Helper()
	testkit.Must(r.t, r.Heal())
	r.awaitReady(r.All()...)
	r.logf("every server is up, and the network is whole")
}

func (r *run) impose(effect network.Effect, from, to []*cluster.Process) (lift func()) {
	r.t.Helper()
	liftRule, err := r.Network.Impose(network.Rule{Effect: effect, From: cluster.Hosts(from...), To: cluster.Hosts(to...)})
	testkit.Must(r.t, err)
	return func() { testkit.Must(r.t, liftRule()) }
}

func only(servers ...*cluster.Process) []*cluster.Process { return servers }

func (r *run) metric(name string, servers ...*cluster.Process) (sum int) {
	r.t.Helper()
	for _, p := range servers {
		value, err := r.Metric(r.context(), p, name)
		testkit.Must(r.t, err)
		sum += int(value)
	}
	return sum
}

// owner also returns another broker.
func (r *run) owner(topic workload.Topic) (owner, other *cluster.Process) {
	r.t.Helper()
	owner, err := r.Owner(r.context(), topic.Name)
	testkit.Must(r.t, err)
	return owner, r.Brokers[(slices.Index(r.Brokers, owner)+1)%len(r.Brokers)]
}

func (r *run) connect(keepAlive time.Duration, brokers ...*cluster.Process) pulsar.Client {
	r.t.Helper()
	client, err := r.workload.Connect(cluster.ServiceURL(brokers...), keepAlive)
	testkit.Must(r.t, err)
	return client
}

// create leaves a plain topic to its first client.
func (r *run) create(topic workload.Topic) {
	r.t.Helper()
	if topic.Partitions > 0 {
		_, err := r.Request(r.context(), r.Brokers[0], http.MethodPut, "/admin/v2/persistent/public/default/"+topic.Name+"/partitions", fmt.Sprint(topic.Partitions))
		testkit.Must(r.t, err)
	}
}

// startMix spreads every kind of actor over three clients, each of which knows all the brokers.
func (r *run) startMix(keepAlive time.Duration, topics ...workload.Topic) {
	r.t.Helper()
	clients := []pulsar.Client{r.connect(keepAlive, r.Brokers...), r.connect(keepAlive, r.Brokers...), r.connect(keepAlive, r.Brokers...)}
	for n, topic := range topics {
		r.create(topic)
		for i, actor := range workload.Mix(topic) {
			r.workload.Start(clients[(n+i)%len(clients)], actor)
		}
	}
}

// startActors gives the actors two clients of their own.
func (r *run) startActors(keepAlive time.Duration, actors ...workload.Actor) {
	r.t.Helper()
	clients := []pulsar.Client{r.connect(keepAlive, r.Brokers...), r.connect(keepAlive, r.Brokers...)}
	for i, actor := range actors {
		r.workload.Start(clients[i%len(clients)], actor)
	}
}

// publish has messages confirmed for a new client that asks only one broker.
func (r *run) publish(through *cluster.Process, producer workload.Producer, count int) {
	r.t.Helper()
	testkit.Must(r.t, producer.Publish(r.context(), r.connect(workload.Impatient, through), r.workload.Recorder, count))
}

// confirmedSince counts the confirmed sends that began after a time.
func (r *run) confirmedSince(since time.Duration) (count int) {
	for _, send := range r.history().Sends {
		if send.Outcome == history.Confirmed && send.Began > since {
			count++
		}
	}
	return count
}

// awaitProgress waits until every actor has done something new.
func (r *run) awaitProgress() {
	r.t.Helper()
	since := r.workload.Recorder.Now()
	var stuck []check.Violation
	if !r.eventually(func() bool {
		h := r.history()
		h.Healed = since
		stuck = check.Run(h, check.Progress)
		return stuck == nil
	}) {
		r.t.Fatal(r.label(), stuck)
	}
}

// awaitReading has a new reader get all that is confirmed so far.
func (r *run) awaitReading(name string, through *cluster.Process, topic workload.Topic) {
	r.t.Helper()
	var last history.ID
	for _, send := range r.history().Sends {
		if send.Outcome == history.Confirmed && send.ID.Topic == topic.Name {
			last = send.ID
		}
	}
	r.workload.Start(r.connect(workload.Patient, through), workload.Tail{Name: name, Topic: topic.Name})
	r.await(name+" has read it all", func() bool {
		return slices.ContainsFunc(r.history().Reads, func(read history.Read) bool { return read.Reader == name && read.ID == last })
	})
}

func (r *run) admin(method, path, body string) string {
	r.t.Helper()
	reply, err := r.Request(r.context(), r.Brokers[0], method, path, body)
	testkit.Must(r.t, err)
	return reply
}
