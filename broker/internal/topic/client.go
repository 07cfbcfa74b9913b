package topic

import (
	"context"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
)

// Client is the far end of a producer or a consumer. Only Gone may block; the rest are called on the loop.
type Client interface {
	// Evicted says that the topic has detached the client, which should attach again: at
	// heir, if that is not empty.
	Evicted(heir string)
	// Gone finds out whether the client's connection is dead, and if so waits until
	// everything on it has detached. It fails if it cannot tell.
	Gone(ctx context.Context) (bool, error)
}

// About is what a client has said of itself, for statistics.
type About struct {
	access.Principal
	Version  string
	Metadata map[string]string
	// Since is set by the topic.
	Since time.Time
}

// BusyError refuses a client because another has what it wants.
type BusyError struct {
	error
	Holder Client
}

func (e *BusyError) Unwrap() error { return e.error }

// hasClients is true too of whatever else keeps it loaded as they do.
func (t *Topic) hasClients() bool {
	return len(t.producers)+len(t.inbound)+len(t.subscriptions) > 0 || t.guest != nil && t.guest.IsBusy() || t.isTending()
}

// noteUse follows a client's coming or going.
func (t *Topic) noteUse() {
	t.noteActivity()
	t.lastUsed, t.upkeep.unwanted = t.lastActive, false
}

// IsUnused reports whether it has neither entries nor producers, so that a consumer may choose its schema.
func (t *Topic) IsUnused() (bool, error) {
	return await(t, func(done func(bool, error)) { done(len(t.producers) == 0 && t.log.Start() == t.log.End(), nil) })
}
