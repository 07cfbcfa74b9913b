package client

import (
	"cmp"
	"context"
	"time"
)

// Ack acknowledges messages, and returns once that is durable. With no ids, it waits for each
// [Delivery.Ack] since the last reconnection, and fails if those may have been lost.
func (s *Consumer) Ack(ctx context.Context, ids ...ID) error {
	return s.settle(ctx, ids, (*settlement).ack)
}

// AckThrough durably acknowledges a message and all before it in its partition. It is for [Exclusive] and [Failover] subscriptions.
// It goes by what is stored, so do not use it where several producers send messages in chunks at once.
func (s *Consumer) AckThrough(ctx context.Context, id ID) error {
	return s.settle(ctx, []ID{id}, (*settlement).ackThrough)
}

// Nack is [Delivery.Nack] by id, and returns once the broker has it.
func (s *Consumer) Nack(ctx context.Context, delay time.Duration, ids ...ID) error {
	if len(ids) == 0 {
		return nil
	}
	return s.settle(ctx, ids, func(to *settlement, id ID) { to.nack(id, delay) })
}

// Reject is [Delivery.Reject] by id, and returns once that is durable.
func (s *Consumer) Reject(ctx context.Context, ids ...ID) error {
	if len(ids) == 0 {
		return nil
	}
	return s.settle(ctx, ids, (*settlement).reject)
}

// receiverOf also checks the id.
func (s *Consumer) receiverOf(id ID, receivers []*receiver) (*receiver, error) {
	index := int(id.Partition)
	if len(receivers) == 1 && (receivers[0].index < 0 || receivers[0].index == id.Partition) {
		index = 0
	} else if index < 0 || index >= len(receivers) || receivers[index].index != id.Partition {
		return nil, invalid("%v has no partition %d", s.topic, id.Partition)
	}
	return receivers[index], id.check()
}

func (s *Consumer) settle(ctx context.Context, ids []ID, add func(*settlement, ID)) (err error) {
	receivers, each := s.everyReceiver(), map[*receiver]*settlement{}
	for i := 0; i < len(receivers) && len(ids) == 0; i++ {
		each[receivers[i]] = &settlement{}
	}
	for _, id := range ids {
		r, err := s.receiverOf(id, receivers)
		if err != nil {
			return err
		} else if each[r] == nil {
			each[r] = &settlement{}
		}
		add(each[r], id)
	}
	for r, settled := range each {
		r.settleNow(settled)
	}
	for r, settled := range each {
		over, failure := r.await(ctx, settled)
		if over {
			return failure
		}
		err = cmp.Or(err, failure)
	}
	return err
}
