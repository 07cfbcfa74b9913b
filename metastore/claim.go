package metastore

import (
	"context"
	"fmt"
	"log/slog"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Claim is one load's hold on a topic's record. Taking a claim rewrites the record,
// so every earlier holder's next update fails. A Claim lives on its topic's loop.
type Claim struct {
	loop   loop.Loop
	kv     KV
	logger *slog.Logger
	name   names.Topic
	while  []Condition

	stored  Stored[metapb.Topic]
	updates []update // The first is under way.
}

type update struct {
	edit func(*metapb.Topic) []Write
	done func(revision int64, err error)
}

// TakeClaim claims a topic that exists. token must be random. The claim, and each update,
// holds only while the given conditions do.
func TakeClaim(l loop.Loop, kv KV, logger *slog.Logger, name names.Topic, token uint64, while []Condition, done func(*Claim, error)) {
	loop.Call(l, func(ctx context.Context) (Stored[metapb.Topic], error) {
		return Get(ctx, kv, TopicKey(name))
	}, func(stored Stored[metapb.Topic], err error) {
		if err == nil && stored.Record.GetPartitions() > 0 {
			err = fmt.Errorf("%v is partitioned: only its partitions can be loaded", name)
		}
		if err != nil {
			done(nil, err)
			return
		}
		c := &Claim{loop: l, kv: kv, logger: logger, name: name, while: while, stored: stored}
		c.Update(func(record *metapb.Topic) []Write {
			record.Claim = token
			return nil
		}, func(_ int64, err error) { done(c, err) })
	})
}

// Name is the topic's.
func (c *Claim) Name() names.Topic { return c.name }

// Record is the record as last stored. The caller must not change it.
func (c *Claim) Record() *metapb.Topic { return c.stored.Record }

// Update edits a copy of the record, after all earlier updates, and commits it together
// with the writes that edit returns. Any error means that the claim is lost: it is
// never renewed at a fresh revision, which would keep two owners alive.
func (c *Claim) Update(edit func(*metapb.Topic) []Write, done func(revision int64, err error)) {
	if c.updates = append(c.updates, update{edit, done}); len(c.updates) == 1 {
		c.commitFirst()
	}
}

func (c *Claim) commitFirst() {
	first := c.updates[0]
	record := proto.CloneOf(c.stored.Record)
	also := first.edit(record)
	record.Writes++
	swap := Swap{Write: Put(TopicKey(c.name), record), Revision: c.stored.Revision, While: c.while, Also: also}
	swap.Settle(c.loop, c.kv, c.logger, func(revision int64, err error) {
		if err == nil {
			c.stored = Stored[metapb.Topic]{Record: record, Revision: revision}
		}
		if c.updates = c.updates[1:]; len(c.updates) > 0 {
			c.commitFirst()
		}
		first.done(revision, err)
	})
}

// ChainPages reads the pages that the record counts.
func (c *Claim) ChainPages(done func([]*metapb.ChainPage, error)) {
	count := c.Record().GetPages()
	if count == 0 {
		done(nil, nil)
		return
	}
	loop.Call(c.loop, func(ctx context.Context) (pages []*metapb.ChainPage, err error) {
		for number := range count {
			page, err := Get(ctx, c.kv, ChainPageKey(c.name, number))
			if err != nil {
				return nil, err
			}
			pages = append(pages, page.Record)
		}
		return pages, nil
	}, done)
}
