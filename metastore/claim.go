package metastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// ErrNoTopic means that a name is not that of a plain topic, or of a partition that has been used.
var ErrNoTopic = errors.New("there is nothing to be loaded")

// Claim is one load's hold on a topic's record. Taking a claim rewrites the record,
// so every earlier holder's next update fails. A Claim lives on its topic's loop.
type Claim struct {
	loop   loop.Loop
	kv     KV
	logger *slog.Logger
	name   names.Topic
	while  []Condition

	stored  Stored[metapb.Topic]
	rest    *metapb.Rest
	updates []update // The first is under way.
}

type update struct {
	while   []Condition
	edit    func(*metapb.Topic) []Write
	removal bool
	done    func(revision int64, err error)
}

// TakeClaim claims a topic that exists. token must be random. The claim, and each update,
// holds only while the given conditions do.
func TakeClaim(l loop.Loop, kv KV, logger *slog.Logger, name names.Topic, token uint64, while []Condition, done func(*Claim, error)) {
	loop.Call(l, func(ctx context.Context) (Stored[metapb.Topic], error) {
		return Get(ctx, kv, TopicKey(name))
	}, func(stored Stored[metapb.Topic], err error) {
		if errors.Is(err, ErrNotFound) {
			err = fmt.Errorf("%w: %w", ErrNoTopic, err)
		} else if err == nil && stored.Record.GetPartitions() > 0 {
			err = fmt.Errorf("%w: %v is partitioned, and only its partitions can be", ErrNoTopic, name)
		}
		if err != nil {
			done(nil, err)
			return
		}
		c := &Claim{loop: l, kv: kv, logger: logger, name: name, while: while, stored: stored, rest: stored.Record.GetRest()}
		c.Update(func(record *metapb.Topic) []Write {
			record.Claim, record.Rest = token, nil
			return nil
		}, func(_ int64, err error) { done(c, err) })
	})
}

// Name is the topic's.
func (c *Claim) Name() names.Topic { return c.name }

// Record is the record as last stored. The caller must not change it.
func (c *Claim) Record() *metapb.Topic { return c.stored.Record }

// Rest is what the record said of the topic until it was claimed; nil unless it had been put to rest.
func (c *Claim) Rest() *metapb.Rest { return c.rest }

// Update edits a copy of the record, after all earlier updates, and commits it together
// with the writes that edit returns. Any error means that the claim is lost: it is
// never renewed at a fresh revision, which would keep two owners alive.
func (c *Claim) Update(edit func(*metapb.Topic) []Write, done func(revision int64, err error)) {
	c.UpdateWhile(nil, edit, done)
}

// UpdateWhile is an Update that also loses the claim unless more conditions hold.
func (c *Claim) UpdateWhile(while []Condition, edit func(*metapb.Topic) []Write, done func(revision int64, err error)) {
	c.enqueue(update{while: while, edit: edit, done: done})
}

// Remove deletes the record, together with the writes that last returns. The claim ends with it.
func (c *Claim) Remove(last func(*metapb.Topic) []Write, done func(error)) {
	c.enqueue(update{edit: last, removal: true, done: func(_ int64, err error) { done(err) }})
}

func (c *Claim) enqueue(next update) {
	if c.updates = append(c.updates, next); len(c.updates) == 1 {
		c.commitFirst()
	}
}

func (c *Claim) commitFirst() {
	first := c.updates[0]
	record := proto.CloneOf(c.stored.Record)
	also := first.edit(record)
	record.Writes++
	swap := Swap{Write: Put(TopicKey(c.name), record), Revision: c.stored.Revision, While: slices.Concat(c.while, first.while), Also: also}
	if first.removal {
		swap.Write.Value = nil
	}
	swap.Settle(c.loop, c.kv, c.logger, func(revision int64, err error) {
		if err == nil && !first.removal {
			c.stored = Stored[metapb.Topic]{Record: record, Revision: revision}
		}
		if c.updates = slices.Delete(c.updates, 0, 1); len(c.updates) > 0 {
			c.commitFirst()
		}
		first.done(revision, err)
	})
}

// ChainPages reads the pages that the record counts, from one of them on.
func (c *Claim) ChainPages(first uint32, done func([]*metapb.ChainPage, error)) {
	count := c.Record().GetPages()
	if first >= count {
		done(nil, nil)
		return
	}
	loop.Call(c.loop, func(ctx context.Context) (pages []*metapb.ChainPage, err error) {
		for number := first; number < count; number++ {
			page, err := Get(ctx, c.kv, ChainPageKey(c.name, number))
			if err != nil {
				return nil, err
			}
			pages = append(pages, page.Record)
		}
		return pages, nil
	}, done)
}
