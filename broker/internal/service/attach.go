package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/schema"
)

const maxKeyRanges = 1 << 16

// OpenProducer attaches a producer, creating the topic if need be. A name is generated if the request
// has none. firstSubscription, if not empty, exists by the time that the producer does. It gives the version
// of its schema, for its messages to name, or schema.NoVersion if info is nil.
func (s *Service) OpenProducer(
	ctx context.Context, who Principal, name names.Topic, firstSubscription string, info *schema.Info, request OpenProducer,
) (p *Producer, version int64, err error) {
	s.config.Topics.NoteClient()
	if version = schema.NoVersion; request.Name == "" {
		request.Name = fmt.Sprintf("%s-%d", s.config.NamePrefix, s.lastNamed.Add(1))
	}
	if err := cmp.Or(checkName("producer", request.Name), CheckProperties(request.About.Metadata)); err != nil {
		return nil, version, err
	}
	if firstSubscription != "" {
		err = CheckSubscription(firstSubscription)
		if err := cmp.Or(err, s.Authorize(ctx, who, Request{Action: Consume, Target: policy.Target(name), Subscription: firstSubscription})); err != nil {
			return nil, version, err
		}
	}
	request.About.Principal = who
	// Pulsar's link may come before its topic is made here, and a partition on its own is hidden from that topic's consumers.
	_, _, likeAPartition := name.Partition()
	create := request.From == "" || !likeAPartition
	err = s.WithTopic(ctx, who, Request{Action: request.Needs(), Target: policy.Target(name)}, create, func(t *Topic) (err error) {
		// A link's messages have schemas of their own, and were validated where they were published.
		if request.From == "" || info != nil {
			version, err = s.versionFor(ctx, name, info)
		}
		if err == nil && firstSubscription != "" {
			err = t.EnsureSubscription(firstSubscription)
		}
		if err == nil {
			p, err = t.AttachProducer(request)
		}
		return err
	})
	return p, version, s.counted("producer", err)
}

// Subscribe attaches a consumer, whose schema may be nil. With create, a missing topic is created.
func (s *Service) Subscribe(ctx context.Context, who Principal, name names.Topic, create bool, info *schema.Info, request Subscribe) (c *Consumer, err error) {
	s.config.Topics.NoteClient()
	if err := cmp.Or(CheckSubscription(request.Subscription), CheckProperties(request.Properties), CheckProperties(request.About.Metadata)); err != nil {
		return nil, err
	}
	if len(request.Name) > names.MaxBytes || len(request.Keys.Ranges) > maxKeyRanges {
		return nil, refusal.New(refusal.Invalid, "a consumer has a name of at most %d bytes, and at most %d ranges of keys", names.MaxBytes, maxKeyRanges)
	}
	if err := s.CheckSettings(ctx, who, request.Properties); err != nil {
		return nil, s.counted("consumer", err)
	}
	request.About.Principal = who
	err = s.WithTopic(ctx, who, Request{Action: Consume, Target: policy.Target(name), Subscription: request.Subscription}, create, func(t *Topic) (err error) {
		if err = s.admitConsumer(ctx, t, name, info); err == nil {
			c, err = t.Subscribe(request)
		}
		return err
	})
	return c, s.counted("consumer", err)
}
