package topic

import (
	"context"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// Remotes reaches other clusters.
type Remotes interface {
	// Open makes sure that a cluster has a topic, and attaches to it. It blocks.
	Open(ctx context.Context, cluster string, name names.Topic, events WireEvents) (Wire, error)
}

// Wire is one attachment to a topic in another cluster. None of its methods blocks.
type Wire interface {
	// Reached is the last of this cluster's positions that the other had stored, or zero if it had none or does not say.
	Reached() entry.Position
	// OverQuota is why it takes no entries, or nil. It takes acknowledgements even so, since those may be what lifts the quota.
	OverQuota() error
	// Ready reports whether it can take an entry. After saying no, it calls Resume once it can.
	Ready() bool
	// Send reports false for an entry that its producer did not mean for that cluster.
	Send(e *entry.Entry, at entry.Position) (sent bool, err error)
	// TakesAcks is false if the other cluster is not Varve.
	TakesAcks() bool
	// Tell calls done, on any goroutine, once the other cluster has stored or refused them. It may not if the wire breaks.
	Tell(acks RemoteAcks, done func(error))
	Close()
}

// WireEvents are called on any goroutine, and do not block.
type WireEvents struct {
	// Confirmed answers the oldest Send that it has not.
	Confirmed func()
	Resume    func()
	// Broken ends the wire.
	Broken func(error)
}
