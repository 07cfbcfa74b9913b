package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

const (
	// parallelWrites bounds what one call has under way in etcd.
	parallelWrites = 32
	// maxSeedBytes bounds the subscriptions that new partitions keep in etcd until they are loaded.
	maxSeedBytes     = 16 << 20
	maxSeedBytesEach = 1 << 20
)

func (s *Service) partitioned(ctx context.Context, name names.Topic) (metastore.Stored[metapb.Topic], error) {
	stored, err := metastore.Get(ctx, s.config.KV, metastore.TopicKey(name))
	if errors.Is(err, metastore.ErrNotFound) || err == nil && stored.Record.GetPartitions() == 0 {
		err = refusal.New(refusal.NotFound, "%v is not a partitioned topic", name)
	}
	return stored, err
}

// GrowPartitions must be called on the owner of the first partition, whose subscriptions the new
// ones get. They have them before any client can know of them, so nothing that is published is missed.
// It returns those subscriptions. A call that fails may be repeated.
func (s *Service) GrowPartitions(ctx context.Context, who Principal, name names.Topic, count uint32) (subscriptions map[string]bool, err error) {
	if err := s.allow(ctx, who, Create, policy.Target(name)); err != nil {
		return nil, err
	}
	stored, err := s.partitioned(ctx, name)
	if err != nil {
		return nil, err
	}
	before := stored.Record.GetPartitions()
	if count < before {
		return nil, refusal.New(refusal.Invalid, "%v has %d partitions, and cannot have fewer", name, before)
	}
	if err := s.checkPartitioning(name, count); err != nil || count == before {
		return nil, err
	}
	var queues map[string]Declaration
	first, _ := name.PartitionName(0) // It was checked at creation.
	if err := s.WithTopic(ctx, who, Request{Action: Create, Target: policy.Target(first)}, false, func(t *Topic) (err error) {
		if at, err := t.Last(); err != nil {
			return err
		} else if at.Terminated {
			return refusal.New(refusal.Terminated, "%v is terminated", name)
		}
		if subscriptions, err = t.Subscriptions(); err == nil {
			queues, err = t.Queues()
		}
		return err
	}); err != nil {
		return nil, err
	}
	seed := seedOf(subscriptions, queues)
	if each := seed.SizeVT(); each > maxSeedBytesEach && len(queues) > 0 {
		return nil, refusal.New(refusal.Invalid, "the subscriptions of %v and their settings take %d bytes, and a new partition can start with %d", name, each, maxSeedBytesEach)
	} else if each*int(count-before) > maxSeedBytes {
		return nil, refusal.New(refusal.Invalid, "with its %d subscriptions, %v can gain at most %d partitions at a time", len(subscriptions), name, maxSeedBytes/each)
	}

	defer s.lockGrowth(name)()
	room, err := s.makeRoom(ctx, name, count-before)
	if err != nil {
		return nil, err
	}
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for index := before; index < count && len(subscriptions) > 0 && !name.Volatile; index++ {
		partition, _ := name.PartitionName(int32(index)) // The longest was just checked.
		writes.Go(func() error { return s.seed(ctx, partition, seed, room.while) })
	}
	if err := writes.Wait(); err != nil {
		return nil, err
	}
	stored.Record.Partitions = count
	_, err = metastore.Swap{Write: metastore.Put(metastore.TopicKey(name), stored.Record), Revision: stored.Revision, While: room.while, Also: room.also}.Commit(ctx, s.config.KV)
	if errors.Is(err, metastore.ErrConflict) {
		return nil, refusal.New(refusal.Exists, "%v was changed by another request meanwhile", name)
	}
	return subscriptions, err
}

func seedOf(subscriptions map[string]bool, queues map[string]Declaration) *metapb.Topic {
	seed := &metapb.Topic{FirstSubscriptions: slices.Sorted(maps.Keys(subscriptions))}
	for _, name := range seed.GetFirstSubscriptions() {
		if subscriptions[name] {
			seed.FirstReplicated = append(seed.FirstReplicated, name)
		}
		if given, isQueue := queues[name]; isQueue {
			first := &metapb.FirstQueue{Subscription: name, Role: given.Role}
			for _, key := range slices.Sorted(maps.Keys(given.Properties)) {
				first.Properties = append(first.Properties, key, given.Properties[key])
			}
			seed.FirstQueues = append(seed.FirstQueues, first)
		}
	}
	return seed
}

// seed may find a record that an earlier attempt left. If that is loaded, its owner loses its
// claim at its next write, and loads it again.
func (s *Service) seed(ctx context.Context, partition names.Topic, seed *metapb.Topic, while []metastore.Condition) error {
	key := metastore.TopicKey(partition)
	firsts := func(of *metapb.Topic) *metapb.Topic {
		return &metapb.Topic{FirstSubscriptions: of.GetFirstSubscriptions(), FirstReplicated: of.GetFirstReplicated(), FirstQueues: of.GetFirstQueues()}
	}
	fresh := firsts(seed)
	fresh.CreatedUnixMillis = time.Now().UnixMilli()
	stored, created, err := metastore.EnsureWhile(ctx, s.config.KV, key, fresh, while)
	if err != nil || created || proto.Equal(firsts(stored.Record), firsts(seed)) {
		return err
	}
	stored.Record.FirstSubscriptions, stored.Record.FirstReplicated, stored.Record.FirstQueues = seed.GetFirstSubscriptions(), seed.GetFirstReplicated(), seed.GetFirstQueues()
	_, err = metastore.Swap{Write: metastore.Put(key, stored.Record), Revision: stored.Revision}.Commit(ctx, s.config.KV)
	return err
}

// ForgetPartitioned deletes a partitioned topic's own record and policies. The caller deletes its partitions first.
func (s *Service) ForgetPartitioned(ctx context.Context, who Principal, name names.Topic, deleted uint32) error {
	if err := s.allow(ctx, who, Administer, policy.Target(name)); err != nil {
		return err
	}
	stored, err := s.partitioned(ctx, name)
	if err != nil {
		return err
	}
	if stored.Record.GetPartitions() != deleted {
		return refusal.New(refusal.Exists, "%v gained partitions meanwhile; delete it again", name)
	}
	removal := metastore.Swap{Write: metastore.Delete(metastore.TopicKey(name)), Revision: stored.Revision, Also: metastore.ForgetTopic(name)}
	if removal.While, err = s.config.Schemas.Retire(ctx, name); err != nil {
		return err
	} else if removal.While != nil {
		if _, err = removal.Commit(ctx, s.config.KV); !errors.Is(err, metastore.ErrConflict) {
			return err
		}
	}
	// A partition has been made again, and its messages name the schema's versions.
	removal.While = nil
	removal.Also = slices.DeleteFunc(removal.Also, func(w metastore.Write) bool { return w.Key == string(metastore.SchemasKey(name)) })
	_, err = removal.Commit(ctx, s.config.KV)
	return err
}
