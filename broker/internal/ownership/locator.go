package ownership

import (
	"context"
	"errors"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// ErrNotOwner sends a client back to look the topic up.
var ErrNotOwner = errors.New("this broker does not own the topic; look it up again")

// Owner is where a topic is served.
type Owner struct {
	// Sole means that there is one broker, so any address that reached it will again.
	Sole         bool
	Pulsar, HTTP string
}

// Grant is this broker's right to load a topic.
type Grant struct {
	// While holds in etcd for as long as the grant does. It guards every write of the topic's record.
	While []metastore.Condition
	// Ended is cancelled once the broker knows that the grant is over.
	Ended context.Context
}

// Locator says who owns a topic.
type Locator interface {
	// Owner waits out a takeover: clients that are refused back off for far longer.
	Owner(ctx context.Context, topic names.Topic) (Owner, error)
	// Grant fails with ErrNotOwner unless the owner is this broker.
	Grant(ctx context.Context, topic names.Topic) (Grant, error)
	// IsOther reports whether a Pulsar address is another broker's, and fails if it is nobody's.
	IsOther(ctx context.Context, address string) (bool, error)
}

// Sole is the Locator of a broker that has its etcd to itself. It needs no lease, so no
// freeze, however long, costs it a topic.
type Sole struct{ Pulsar string }

// Owner implements Locator.
func (s Sole) Owner(context.Context, names.Topic) (Owner, error) {
	return Owner{Sole: true, Pulsar: s.Pulsar}, nil
}

// Grant implements Locator.
func (Sole) Grant(context.Context, names.Topic) (Grant, error) {
	return Grant{Ended: context.Background()}, nil
}

// IsOther implements Locator. Whatever a client calls this broker, there is no other.
func (Sole) IsOther(context.Context, string) (bool, error) { return false, nil }
