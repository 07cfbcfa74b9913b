package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// idBlock is how many ledger ids one visit to etcd reserves.
const idBlock = 100

// Creation asks for a new ledger of a topic.
type Creation struct {
	Claim   *metastore.Claim
	Purpose Purpose
	// Layout is asked at each attempt, so that a change of policy can end a wait for bookies.
	Layout func() Layout
	// After is an id that the new one must exceed.
	After entry.LedgerID
	// Link makes the topic's record refer to the ledger. That, the writes it returns and
	// the ledger's own record are one transaction, so no ledger is ever orphaned.
	Link func(record *metapb.Topic, id entry.LedgerID) []metastore.Write
}

// Create waits for etcd and for enough bookies. It fails only if the claim is lost, the loop's work
// is cancelled, or disks are full: messages that waited for room would keep the topic from making any.
func (c *Client) Create(l loop.Loop, creation Creation, done func(Ledger, error)) {
	topic := creation.Claim.Name().String()
	var attempt func(retry int)
	attempt = func(retry int) {
		layout := creation.Layout()
		loop.Call(l, func(ctx context.Context) (Ledger, error) {
			planned, err := c.plan(ctx, topic, layout, creation)
			if ctx.Err() != nil {
				err = context.Canceled
			}
			return planned, err
		}, func(planned Ledger, err error) {
			switch {
			case errors.Is(err, context.Canceled) || errors.Is(err, ErrFull):
				done(Ledger{}, err)
			case err != nil:
				if retry == 0 {
					c.config.Logger.Warn("writes are waiting for a new ledger", "topic", topic, "error", err)
				}
				l.After(loop.Backoff(retry), func() { attempt(retry + 1) })
			default:
				creation.Claim.Update(func(record *metapb.Topic) []metastore.Write {
					return append(creation.Link(record, planned.ID), planned.write())
				}, func(revision int64, err error) { done(planned.at(revision), err) })
			}
		})
	}
	attempt(0)
}

func (c *Client) plan(ctx context.Context, topic string, layout Layout, creation Creation) (Ledger, error) {
	place, after := c.placement(layout, creation.Purpose), creation.After
	bookies, err := place.newEnsemble()
	if err != nil {
		return Ledger{}, err
	}
	for _, m := range place.members {
		after = max(after, m.LimboBelow-1)
	}
	id, err := c.takeID(ctx, after)
	return Ledger{ID: id, record: &metapb.Ledger{
		State:           metapb.LedgerState_LEDGER_STATE_OPEN,
		WriteQuorum:     uint32(layout.Write),
		AckQuorum:       uint32(layout.Ack),
		Fragments:       []*metapb.Fragment{{Bookies: bookies}},
		Topic:           topic,
		HoldsState:      creation.Purpose == ForState,
		PrimaryGroups:   layout.Primary,
		SecondaryGroups: layout.Secondary,
	}}, err
}

func (c *Client) takeID(ctx context.Context, after entry.LedgerID) (entry.LedgerID, error) {
	select {
	case c.idTurn <- struct{}{}:
		defer func() { <-c.idTurn }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	// A topic that comes from another broker may be past our block. Clients drop
	// messages whose ids go backwards.
	if c.idsInLimbo.Swap(false) {
		c.nextID = c.endIDs
	}
	if c.nextID <= after || c.nextID == c.endIDs {
		first, err := metastore.ReserveLedgerIDs(ctx, c.config.KV, idBlock, c.config.Random())
		if err != nil {
			return 0, err
		}
		if first <= after {
			return 0, fmt.Errorf("etcd's ledger counter is at %d, behind ledger %d", first, after)
		}
		c.nextID, c.endIDs = first, first+idBlock
	}
	c.nextID++
	return c.nextID - 1, nil
}
