// Package topic is one loaded topic. It puts the events of its log, its state and
// its clients in order, on one loop. Exported methods may be called from any goroutine.
//
// A publish goes from producer_publish.go into the log, and comes back confirmed in traffic.go, which wakes the
// subscriptions. An ack goes from consumer_ack.go to a cursor, which the state saves. A failover is load.go on the
// new owner, and doubt.go and close.go on the old. Files that share a prefix share a subject:
//
//	load, idle, close, delete   the life of one load
//	steps, alarm                how work waits, on the loop
//	producer, consumer          the clients, and what each may ask
//	subscription                cursors, and the consumers that share one
//	locate, visible             places in the log, and how far it may be read
//	checkpoint, delay           the state that follows from the entries
//	policy                      limits and quotas, and what a change of them would do
//	upkeep                      what time does: expiry and trimming
//	offload, compaction         ledgers to objects, and the view of last values
//	geo                         links to and from other clusters
//	txn, guest                  taking part in transactions, and hosting their coordinators
//	queue                       bindings, lengths, times to live and dead letters
//	browse, stats, metrics      looking, which changes nothing
package topic

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dedup"
	"github.com/varve-io/varve/broker/internal/delay"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/origin"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/broker/internal/uncommitted"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Topic is one load of a topic.
type Topic struct {
	config *Config
	name   names.Topic
	loop   loop.Loop
	logger *slog.Logger
	onGone func()
	done   chan struct{}

	work                  atomic.Int64
	deduplicating, linked atomic.Bool
	beingRead             atomic.Bool
	gate                  gate

	// The rest is owned by the loop.
	claim   *metastore.Claim
	log     *log.Log
	state   *state.Store
	cursors *cursor.Set
	// unsavedCursors counts the changes to them that a consumer must not attach ahead of, and that are not yet stored.
	unsavedCursors int
	dedup          *dedup.Table
	// unsavedMarks means that a failover might not know that idempotent producers have marks.
	unsavedMarks bool
	delays       delay.Index
	policies     policy.Resolved
	guest        Guest
	dispatch     dispatch.Config

	producers      map[string]*Producer // Those that are waiting too.
	waiting        []*Producer          // For exclusive access, in order.
	exclusive      *Producer            // The only one that may publish, if any.
	producerEpochs uint64
	subscriptions  roster // Those with consumers, or waiting for one after a seek.

	origins *origin.Table
	// progress has a cursor for each link, and one for each link and replicated subscription.
	progress     *cursor.Set
	links        map[string]*link     // By cluster.
	inbound      map[string]*Producer // Likewise.
	replicated   map[string]*cursor.Cursor
	linkDispatch *dispatch.Config // Nil until there is a link.
	tell         alarm

	queues *queues // Nil until something needs it.
	outbox outbox.Box

	uncommitted  uncommitted.Table
	transactions transactions
	batchSizes   map[sizedBatch]uint32

	// overQuota is why producers are stopped, if they are.
	overQuota error
	// quotaChecks counts those that have begun, and quotaDecided is the latest that has ended.
	quotaChecks, quotaDecided uint64
	oldest                    *oldest                    // Nil until one has been read.
	subscribers               map[[2]string]rate.Limiter // By host and name.

	derived    derived
	upkeep     upkeep
	offloading offloading
	compaction compaction
	in, out    meter
	writes     *writeMeter // Nil until the first write.

	loadedAt time.Time
	// hadClients means that the last load may have ended with readers attached.
	hadClients bool
	// forgetting is set while the cache is about to be cleared of what nobody wants.
	forgetting       bool
	sentSinceTidying int
	// lastActive is the last write or ack, and lastUsed when a client was last there.
	lastActive, lastUsed time.Time
	idle                 idleness

	heir                                           string
	started, terminated, verifying, closing, ended bool
}

// Name never changes.
func (t *Topic) Name() names.Topic { return t.name }
