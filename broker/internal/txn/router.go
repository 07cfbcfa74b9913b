package txn

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

const (
	// callWithin outlasts a failover, and not the 30 s that clients give a request.
	callWithin = 25 * time.Second
	// tellWithin is how long the answer to a commit waits for its topics to act on it.
	tellWithin    = 3 * time.Second
	parallelTells = 32
)

// assignments is the topic whose partitions stand for the coordinators. Clients look those up.
var assignments = names.Topic{Tenant: "pulsar", Namespace: "system", Local: "transaction_coordinator_assign"}

// IsReserved reports whether a name is assignments, or like one of its partitions.
func IsReserved(name names.Topic) bool {
	parent, _, _ := name.Partition()
	return name == assignments || parent == assignments
}

// NameOf is a coordinator's topic.
func NameOf(coordinator uint64) names.Topic {
	name, _ := assignments.PartitionName(int32(coordinator)) // It is short.
	return name
}

// Topics is those of this broker, as in ownership.Table.
type Topics interface {
	Has(names.Topic) bool
	Get(context.Context, names.Topic, ownership.Locator) (*topic.Topic, error)
}

// Config is what a Router works with.
type Config struct {
	KV      metastore.KV
	Topics  Topics
	Locator ownership.Locator
	// Peers reaches other brokers, and Key goes in ownership.KeyHeader.
	Peers  http.RoundTripper
	Key    string
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Router takes any call to the broker that has its coordinator, so a client may stay wherever it is. Its calls block,
// and wait out a failover. It implements topic.Coordinators.
type Router struct {
	config  Config
	turn    atomic.Uint64
	metrics struct {
		begun      prometheus.Counter
		ended      *prometheus.CounterVec
		unfinished prometheus.Gauge
	}
}

// NewRouter starts nothing: a coordinator is created by its first transaction, and unloaded like any topic when idle.
func NewRouter(config Config) *Router {
	r := &Router{config: config}
	with := promauto.With(config.Metrics)
	r.metrics.begun = with.NewCounter(prometheus.CounterOpts{Name: "varve_transactions_begun_total", Help: "Transactions that this broker's coordinators have begun."})
	r.metrics.ended = with.NewCounterVec(prometheus.CounterOpts{
		Name: "varve_transactions_ended_total", Help: "Those that were committed, aborted or timed-out.",
	}, []string{"outcome"})
	r.metrics.unfinished = with.NewGauge(prometheus.GaugeOpts{Name: "varve_transactions_unfinished", Help: "Those that are open, or whose outcome a topic has yet to store."})
	return r
}

// Guest is topic.Config.Guest.
func (r *Router) Guest(name names.Topic) topic.Guest {
	parent, index, _ := name.Partition()
	if parent != assignments {
		return nil
	}
	return &coordinator{
		index: uint64(index), router: r, unfinished: map[entry.TxnID]*transaction{}, ofRole: map[string]int{},
		unsaved: journal{changed: map[entry.TxnID]*transaction{}}, settling: settling{calls: map[names.Topic]bool{}},
	}
}

// AnyCoordinator takes each in turn.
func (r *Router) AnyCoordinator() uint64 { return r.turn.Add(1) % entry.Coordinators }

// Begin takes zero for the default timeout.
func (r *Router) Begin(ctx context.Context, coordinator uint64, role string, timeout time.Duration) (Info, error) {
	if coordinator >= entry.Coordinators {
		return Info{}, refusal.New(refusal.Invalid, "there are %d coordinators, so there is no number %d", entry.Coordinators, coordinator)
	} else if timeout < 0 || timeout > MaxTimeout {
		return Info{}, refusal.New(refusal.Invalid, "a transaction's timeout is at most %v", MaxTimeout)
	}
	return r.one(ctx, request{Op: opBegin, Topic: NameOf(coordinator), Caller: caller{Role: role}, Timeout: cmp.Or(timeout, DefaultTimeout)})
}

func about(op operation, id entry.TxnID, who caller) request {
	return request{Op: op, Topic: NameOf(id.Coordinator()), Txns: []entry.TxnID{id}, Caller: who}
}

func (r *Router) one(ctx context.Context, q request) (Info, error) {
	infos, err := r.call(ctx, q, callWithin)
	if err == nil && len(infos) != 1 {
		err = fmt.Errorf("a coordinator gave %d answers to one question", len(infos))
	}
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

// Expect tells a coordinator of topics that are about to join, so that its write is under way by then.
func (r *Router) Expect(ctx context.Context, id entry.TxnID, role string, participants []Participant) error {
	q := about(opExpect, id, caller{Role: role})
	q.Participants = participants
	info, err := r.one(ctx, q)
	if err == nil && info.Outcome != topic.Undecided {
		err = topic.ErrOver(id, info.Outcome)
	}
	return err
}

// Join implements topic.Coordinators.
func (r *Router) Join(ctx context.Context, id entry.TxnID, role string, name names.Topic, subscription string) (topic.Standing, error) {
	q := about(opJoin, id, caller{Role: role})
	q.Participants = []Participant{{name.String(), subscription}}
	info, err := r.one(ctx, q)
	return info.Standing, err
}

// End succeeds, however often it is called, if the transaction has ended as asked. With anyRole it may be anybody's.
func (r *Router) End(ctx context.Context, id entry.TxnID, role string, anyRole, commit bool) error {
	q := about(opEnd, id, caller{role, anyRole})
	if q.Outcome = topic.Aborted; commit {
		q.Outcome = topic.Committed
	}
	info, err := r.one(ctx, q)
	if err == nil && info.Outcome != q.Outcome {
		err = topic.ErrOver(id, info.Outcome)
	}
	return err
}

// tell lets consumers go on without waiting for the outcome to be settled.
func (r *Router) tell(ctx context.Context, ended Info) {
	ctx, cancel := context.WithTimeout(ctx, tellWithin)
	defer cancel()
	var tells errgroup.Group
	tells.SetLimit(parallelTells)
	told := map[names.Topic]bool{}
	for _, p := range ended.Participants {
		if name, _ := names.ParseTopic(p.Topic); !told[name] && ctx.Err() == nil {
			told[name] = true
			tells.Go(func() error { return r.resolve(ctx, name, []topic.Standing{ended.Standing}, false, tellWithin) })
		}
	}
	_ = tells.Wait() // Settling makes up for any that fail.
}

func (r *Router) resolve(ctx context.Context, name names.Topic, ended []topic.Standing, durable bool, within time.Duration) error {
	_, err := r.call(ctx, request{Op: opResolve, Topic: name, Ended: ended, Durable: durable}, within)
	return err
}

// Describe refuses a transaction that is not known.
func (r *Router) Describe(ctx context.Context, id entry.TxnID) (Info, error) {
	info, err := r.one(ctx, about(opDescribe, id, caller{}))
	if err == nil && info.Outcome == topic.Forgotten {
		err = topic.ErrOver(id, info.Outcome)
	}
	return info, err
}

// Ask implements topic.Coordinators.
func (r *Router) Ask(ctx context.Context, ids []entry.TxnID) (answers []topic.Standing) {
	var questions [entry.Coordinators]request
	for _, id := range ids {
		q := &questions[id.Coordinator()]
		q.Op, q.Topic, q.Txns = opAsk, NameOf(id.Coordinator()), append(q.Txns, id)
	}
	infos, _ := r.gather(ctx, slices.DeleteFunc(questions[:], func(q request) bool { return q.Txns == nil }), attemptWithin)
	for _, info := range infos {
		answers = append(answers, info.Standing)
	}
	return answers
}

// List gives the transactions that are not finished, oldest first.
func (r *Router) List(ctx context.Context) ([]Info, error) {
	questions := make([]request, entry.Coordinators)
	for i := range questions {
		questions[i] = request{Op: opList, Topic: NameOf(uint64(i))}
	}
	all, err := r.gather(ctx, questions, callWithin)
	slices.SortFunc(all, func(a, b Info) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Txn, b.Txn)) })
	return all, err
}

// gather gives what it gets, and the first failure.
func (r *Router) gather(ctx context.Context, questions []request, within time.Duration) (all []Info, err error) {
	var (
		calls errgroup.Group
		mu    sync.Mutex
	)
	for _, q := range questions {
		calls.Go(func() error {
			infos, err := r.call(ctx, q, within)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, infos...)
			return err
		})
	}
	err = calls.Wait()
	return all, err
}
