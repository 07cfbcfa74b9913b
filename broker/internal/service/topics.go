package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// MaxPartitions bounds a partitioned topic. A client opens every partition.
const MaxPartitions = 10_000

const maxListed = 500_000

// Shape is what kind of topic a name stands for.
type Shape struct {
	Exists bool
	// Partitions is zero for a plain topic.
	Partitions uint32
}

// Describe creates nothing. It fails for a name that could not be created either.
func (s *Service) Describe(ctx context.Context, _ Principal, name names.Topic) (Shape, error) {
	if s.config.Topics.Has(name) {
		return Shape{Exists: true}, nil
	}
	// It is every client's first question, so without etcd the last answer has to do.
	known := s.shapes.get(name)
	if known.Exists && s.config.Locator.InDoubt() {
		return known, nil
	}
	shape, _, err := s.describe(ctx, name)
	if known.Exists && errors.Is(err, metastore.ErrUnreachable) {
		return known, nil
	}
	if err == nil {
		s.shapes.put(name, shape)
	}
	return shape, err
}

// describe also says whether the topic has a record: a partition exists without one.
func (s *Service) describe(ctx context.Context, name names.Topic) (shape Shape, stored bool, err error) {
	if shape, err = s.storedShape(ctx, name); err != nil || shape.Exists {
		return shape, shape.Exists, err
	}
	if parent, index, ok := name.Partition(); ok {
		parentShape, err := s.storedShape(ctx, parent)
		if err != nil {
			return Shape{}, false, err
		}
		if count := parentShape.Partitions; count > 0 && uint32(index) >= count {
			return Shape{}, false, refusal.New(refusal.NotFound, "%v has %d partitions, so there is no %s", parent, count, name.Local)
		} else if count > 0 {
			return Shape{Exists: true}, false, nil
		}
	}
	return Shape{}, false, s.checkNamespace(ctx, name.NamespacePath())
}

func (s *Service) checkNamespace(ctx context.Context, path string) error {
	if _, seen := s.namespaces.Load(path); seen {
		return nil
	}
	_, err := metastore.Get(ctx, s.config.KV, metastore.NamespaceKey(path))
	if err == nil {
		s.namespaces.Store(path, true)
	}
	if errors.Is(err, metastore.ErrNotFound) {
		return refusal.New(refusal.NotFound, "namespace %s does not exist", names.Quote(path))
	}
	return err
}

// Listed is a topic that has been created.
type Listed struct {
	Name names.Topic
	// Partitions is zero for a plain topic, and for a partition.
	Partitions uint32
}

// ListStored takes tenant/namespace. It lists its persistent topics or its others, in order, and
// only those partitions that have been used.
func (s *Service) ListStored(ctx context.Context, _ Principal, namespacePath string, volatile bool) (listed []Listed, err error) {
	if err := s.checkNamespace(ctx, namespacePath); err != nil {
		return nil, err
	}
	stored, err := metastore.List(ctx, s.config.KV, metastore.TopicsOf(namespacePath, volatile))
	tenant, namespace, _ := strings.Cut(namespacePath, "/")
	for _, local := range slices.Sorted(maps.Keys(stored.Records)) {
		if record := stored.Records[local].Record; !record.GetDeleting() {
			listed = append(listed, Listed{names.Topic{Tenant: tenant, Namespace: namespace, Local: local, Volatile: volatile}, record.GetPartitions()})
		}
	}
	return listed, err
}

// ListTopics is ListStored with each partitioned topic as all of its partitions.
func (s *Service) ListTopics(ctx context.Context, who Principal, namespacePath string, volatile bool) (topics []names.Topic, err error) {
	listed, err := s.ListStored(ctx, who, namespacePath, volatile)
	for _, stored := range listed {
		if len(topics)+int(stored.Partitions) > maxListed {
			return nil, refusal.New(refusal.Invalid, "namespace %s has over %d topics and partitions, which is more than can be listed", namespacePath, maxListed)
		}
		if stored.Partitions == 0 {
			topics = append(topics, stored.Name)
		}
		for index := range int32(stored.Partitions) {
			partition, _ := stored.Name.PartitionName(index) // It was checked at creation.
			topics = append(topics, partition)
		}
	}
	slices.SortFunc(topics, func(a, b names.Topic) int { return strings.Compare(a.Local, b.Local) })
	return slices.Compact(topics), err
}

func (s *Service) storedShape(ctx context.Context, name names.Topic) (Shape, error) {
	stored, err := metastore.Get(ctx, s.config.KV, metastore.TopicKey(name))
	if errors.Is(err, metastore.ErrNotFound) {
		return Shape{}, nil
	}
	if err == nil {
		s.namespaces.Store(name.NamespacePath(), true)
	}
	return Shape{Exists: err == nil, Partitions: stored.Record.GetPartitions()}, err
}

// ensureTopic leaves a record that can be loaded.
func (s *Service) ensureTopic(ctx context.Context, who Principal, name names.Topic, create bool) error {
	shape, stored, err := s.describe(ctx, name)
	if err != nil {
		return err
	}
	if !shape.Exists && !create {
		return refusal.New(refusal.NotFound, "%v does not exist", name)
	}
	if !stored {
		if shape, _, err = s.store(ctx, who, name, 0); err != nil {
			return err
		}
	}
	if shape.Partitions > 0 {
		return refusal.New(refusal.Invalid, "%v has %d partitions; use those, not the topic itself", name, shape.Partitions)
	}
	return nil
}

// CreateTopic makes a plain topic if partitions is zero.
func (s *Service) CreateTopic(ctx context.Context, who Principal, name names.Topic, partitions uint32) error {
	if partitions > 0 {
		if err := checkPartitioning(name, partitions); err != nil {
			return err
		}
	}
	shape, _, err := s.describe(ctx, name)
	if err != nil {
		return err
	}
	created := false
	if !shape.Exists {
		if shape, created, err = s.store(ctx, who, name, partitions); err != nil {
			return err
		}
	}
	switch {
	case created:
		return nil
	case shape.Partitions > 0:
		return refusal.New(refusal.Exists, "%v already exists, with %d partitions", name, shape.Partitions)
	}
	return refusal.New(refusal.Exists, "%v already exists, without partitions", name)
}

// Unload closes a topic if this broker has it loaded. Its clients attach again by themselves.
func (s *Service) Unload(ctx context.Context, _ Principal, name names.Topic) error {
	if s.config.Topics.Has(name) {
		return s.config.Topics.Unload(ctx, name)
	}
	switch shape, _, err := s.describe(ctx, name); {
	case err != nil:
		return err
	case !shape.Exists:
		return refusal.New(refusal.NotFound, "%v does not exist", name)
	case shape.Partitions > 0:
		return refusal.New(refusal.Invalid, "%v has %d partitions; unload those, not the topic itself", name, shape.Partitions)
	}
	return nil
}

func checkPartitioning(name names.Topic, partitions uint32) error {
	if partitions > MaxPartitions {
		return refusal.New(refusal.Invalid, "a topic has at most %d partitions, not %d", MaxPartitions, partitions)
	}
	if _, _, ok := name.Partition(); ok {
		return refusal.New(refusal.InvalidName, "%v is named like a partition, so it cannot have partitions", name)
	}
	if _, err := name.PartitionName(int32(partitions - 1)); err != nil {
		return refusal.New(refusal.InvalidName, "%v", err)
	}
	return nil
}

// store returns the shape that won, if another creation came first.
func (s *Service) store(ctx context.Context, who Principal, name names.Topic, partitions uint32) (shape Shape, created bool, err error) {
	stored, created, err := metastore.Ensure(ctx, s.config.KV, metastore.TopicKey(name), &metapb.Topic{Partitions: partitions, CreatedUnixMillis: time.Now().UnixMilli()})
	if created {
		s.config.Logger.Debug("created a topic", "topic", name.String(), "partitions", partitions, "client", who.Address)
	}
	return Shape{Exists: true, Partitions: stored.Record.GetPartitions()}, created, err
}
