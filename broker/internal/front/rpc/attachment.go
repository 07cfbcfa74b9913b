package rpc

import (
	"context"
	"errors"
	"sync"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

var (
	errEvicted  = errors.New("the topic has detached this stream, as it does when it moves or a subscription does; attach again")
	errReplaced = errors.New("a later stream has taken this one's place")
)

// attachment is a stream's hold on a topic. It detaches once its context ends, whatever the stream is blocked on.
type attachment struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	attempt  uint64
	detached chan struct{}
}

// Evicted implements the topic's client.
func (a *attachment) Evicted(string) { a.end(errEvicted) }

// Gone implements the topic's client. A connection that is dead and does not know it is left to the pings.
func (a *attachment) Gone(ctx context.Context) (bool, error) {
	if a.ctx.Err() == nil {
		return false, nil
	}
	return true, a.awaitDetached(ctx)
}

func (a *attachment) awaitDetached(ctx context.Context) error {
	select {
	case <-a.detached:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type instance struct {
	topic      names.Topic
	role, name string
}

// instances is the latest stream of each producer or consumer that comes back.
type instances struct {
	mu     sync.Mutex
	latest map[instance]*attachment
}

// attach calls open once any earlier stream of the instance has detached. open returns how to detach, which is called when the attachment ends.
func (s *Server) attach(ctx context.Context, topic names.Topic, wanted *varvev1.Attach, open func(*attachment) (detach func(done func()), err error)) (*attachment, error) {
	a := &attachment{attempt: wanted.GetAttempt(), detached: make(chan struct{})}
	a.ctx, a.end = context.WithCancelCause(ctx)
	key := instance{topic, callerOf(ctx).Role, wanted.GetInstance()}
	leave := func() {
		s.instances.leave(key, a)
		close(a.detached)
	}
	var detach func(func())
	err := s.instances.enter(key, a)
	if err == nil {
		detach, err = open(a)
	}
	if err != nil {
		a.end(err)
		leave()
		return nil, err
	}
	context.AfterFunc(a.ctx, func() { detach(leave) })
	return a, nil
}

func (in *instances) enter(key instance, a *attachment) error {
	for key.name != "" {
		in.mu.Lock()
		earlier := in.latest[key]
		if in.latest == nil {
			in.latest = map[instance]*attachment{}
		}
		if earlier == nil {
			in.latest[key] = a
		}
		if in.mu.Unlock(); earlier == nil {
			break
		} else if earlier.attempt >= a.attempt {
			return errReplaced
		}
		earlier.end(errReplaced)
		if err := earlier.awaitDetached(a.ctx); err != nil {
			return err
		}
	}
	return nil
}

func (in *instances) leave(key instance, a *attachment) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.latest[key] == a {
		delete(in.latest, key)
	}
}

func (s *Server) topicOf(wanted *varvev1.Attach) (names.Topic, error) {
	switch tag := wanted.GetClusterTag(); {
	case wanted == nil:
		return names.Topic{}, invalid("the first request must open the stream")
	case tag != "" && tag != s.ClusterTag:
		return names.Topic{}, grpcwire.WrongCluster.Error("this broker is of another cluster than the one that named it")
	case max(len(wanted.GetInstance()), len(wanted.GetClient())) > names.MaxBytes:
		return names.Topic{}, invalid("an instance and a client have at most %d bytes each", names.MaxBytes)
	}
	return service.ParseTopic(wanted.GetTopic())
}
