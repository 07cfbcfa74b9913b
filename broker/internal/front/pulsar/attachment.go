package pulsar

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

var errEvicted = errors.New("the topic was unloaded while this was attaching")

// attachment is one producer or consumer, from its opening to its end.
type attachment struct {
	conn      *conn
	id        uint64
	topic     names.Topic
	partition int32
	// eviction tells the client to attach again, at a URL if that is not nil.
	eviction func(next, nextTLS *string) *pulsarpb.Command

	// Either the first three or the next two are set, before the attachment is in its slot.
	producer     *service.Producer
	resend       *resend
	epoch        uint64
	consumer     *service.Consumer
	subscription string
	held         held
	// schemaVersion is a producer's.
	schemaVersion int64
	// outlived is a committed transaction that a producer's batches still name.
	outlived atomic.Uint64
	// These two are set if the producer is another cluster's link.
	from   string
	origin entry.ClusterID

	mu       sync.Mutex // Orders the reply to the opening with an eviction.
	live     atomic.Bool
	ended    bool
	recalled *recall
	// early is what the topic had to say before the reply was sent.
	early []*pulsarpb.Command
	// admission is nil while a producer waits for exclusive access, and opening is the request to answer then.
	admission *service.Admission
	opening   uint64
}

func (c *conn) newAttachment(id uint64, topic names.Topic, eviction func(_, _ *string) *pulsarpb.Command) *attachment {
	_, partition, _ := topic.Partition()
	return &attachment{conn: c, id: id, topic: topic, partition: partition, eviction: eviction}
}

func (a *attachment) isLive() bool { return a != nil && a.live.Load() }

// confirm sends the reply that opens the attachment, unless it has ended already.
func (a *attachment) confirm(reply func() *pulsarpb.Command) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return errEvicted
	}
	a.live.Store(true)
	for _, command := range append([]*pulsarpb.Command{reply()}, a.early...) {
		a.conn.out.send(command)
	}
	a.early = nil
	return nil
}

// tell sends a command about the attachment, never before the reply that opens it.
func (a *attachment) tell(command *pulsarpb.Command) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.live.Load() {
		a.conn.out.send(command)
	} else if !a.ended {
		a.early = append(a.early, command)
	}
}

// untilAttached tries again if the topic evicts an attachment before its client has heard of it.
// Clients give up on a first attempt that fails.
func untilAttached(attach func() error) (err error) {
	const attempts = 10
	for range attempts {
		if err = attach(); !errors.Is(err, errEvicted) {
			break
		}
	}
	return err
}

// end sends notice, if there is one, to a client that had been told of the opening.
func (a *attachment) end(notice *pulsarpb.Command) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended = true; a.live.Swap(false) && notice != nil {
		a.conn.out.send(notice)
	}
}

// Evicted implements service.Client.
func (a *attachment) Evicted(heir string) {
	// A client that needs relaying may not reach the heir's own address.
	if heir == "" || a.conn.server.config.Relay {
		a.end(a.eviction(nil, nil))
	} else {
		a.end(a.eviction(a.conn.urlsOf(heir)))
	}
}

// Gone implements service.Client.
func (a *attachment) Gone(ctx context.Context) (bool, error) { return a.conn.probe(ctx) }
