package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The properties of requests and replies. A reply's key is the requester.
const (
	requesterProperty = "varve.requester"
	requestProperty   = "varve.request"
	// deadlineProperty is in Unix milliseconds.
	deadlineProperty = "varve.deadline"
	errorProperty    = "varve.error"
)

// repliesTo follows from the topic alone, so that a request cannot make a responder publish anywhere else.
func repliesTo(topic string) string { return topic + "-replies" }

// ReplyError is the error that a responder returned, in its words.
type ReplyError struct {
	// Message is at most the first 512 bytes.
	Message string
}

func (e *ReplyError) Error() string { return e.Message }

// Requester publishes requests to a topic and waits for their replies, which come by the topic of that name with -replies added.
type Requester struct {
	name     string
	requests *Producer
	replies  *Consumer

	mu      sync.Mutex
	last    uint64
	waiting map[string]chan *Delivery
}

// Requester opens a requester. Its role must be allowed to produce to the topic, and to consume from that of the replies.
func (c *Client) Requester(ctx context.Context, topic string, options ...ProducerOption) (r *Requester, err error) {
	r = &Requester{name: rand.Text(), waiting: map[string]chan *Delivery{}}
	if r.requests, err = c.Producer(ctx, topic, options...); err != nil {
		return nil, err
	}
	if r.replies, err = c.consumer(ctx, repliesTo(topic), consumerConfig{kind: Exclusive, onlyKey: r.name, prefetch: -1}); err != nil {
		return nil, errors.Join(err, r.requests.Close(ctx))
	}
	c.start(r.passOnReplies)
	return r, nil
}

func (r *Requester) passOnReplies() {
	for reply, err := range r.replies.Messages(r.replies.life) {
		if err != nil || reply.Key != r.name {
			continue
		}
		r.mu.Lock()
		if to := r.waiting[reply.Properties[requestProperty]]; to != nil && len(to) == 0 {
			to <- reply
		}
		r.mu.Unlock()
	}
}

// Request returns the first reply, or a [*ReplyError]. It waits until ctx ends, or if that has no deadline for the client's patience.
// A request that no responder has begun on by then is skipped. One may be handled twice after a fault.
func (r *Requester) Request(ctx context.Context, m Message) (*Delivery, error) {
	if _, has := ctx.Deadline(); !has {
		var cancel func()
		ctx, cancel = r.requests.client.patiently(ctx)
		defer cancel()
	}
	replied := make(chan *Delivery, 1)
	r.mu.Lock()
	r.last++
	number := strconv.FormatUint(r.last, 10)
	r.waiting[number] = replied
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, number)
	}()

	deadline, _ := ctx.Deadline()
	m.Properties = with(m.Properties, map[string]string{requesterProperty: r.name, requestProperty: number, deadlineProperty: strconv.FormatInt(deadline.UnixMilli(), 10)})
	if _, err := r.requests.Publish(ctx, m); err != nil {
		return nil, err
	}
	select {
	case reply := <-replied:
		if text, failed := reply.Properties[errorProperty]; failed {
			return nil, &ReplyError{Message: text}
		}
		return reply, nil
	case <-ctx.Done():
		return nil, gaveUp(ctx, errors.New("no reply has come"))
	case <-r.replies.life.Done():
		return nil, context.Cause(r.replies.life)
	}
}

func with(properties, more map[string]string) map[string]string {
	all := maps.Clone(properties)
	if all == nil {
		return more
	}
	maps.Copy(all, more)
	return all
}

// Close fails the requests that are waiting.
func (r *Requester) Close(ctx context.Context) error {
	(&Reader{r.replies}).Close()
	return r.requests.Close(ctx)
}

// Responder answers a request. Its context ends at the request's deadline, and its error goes to the requester.
type Responder func(context.Context, *Delivery) (Message, error)

// Respond is [Consumer.Handle] for requests. It acknowledges each once its reply is durable.
func (s *Consumer) Respond(ctx context.Context, concurrency int, responder Responder) error {
	replies, err := s.client.Producer(ctx, repliesTo(s.topic.String()))
	if err != nil {
		return errors.Join(err, s.Close(ctx))
	}
	err = s.Handle(ctx, concurrency, func(ctx context.Context, request *Delivery) error { return respond(ctx, request, responder, replies) })
	return cmp.Or(err, replies.Close(context.WithoutCancel(ctx)))
}

func respond(ctx context.Context, request *Delivery, responder Responder, replies *Producer) error {
	answering := ctx
	if millis, err := strconv.ParseInt(request.Properties[deadlineProperty], 10, 64); err == nil {
		var cancel func()
		answering, cancel = context.WithDeadline(ctx, time.UnixMilli(millis))
		defer cancel()
	}
	if answering.Err() != nil {
		return ctx.Err()
	}
	reply, failure := responder(answering, request)
	requester := request.Properties[requesterProperty]
	if requester == "" {
		return failure
	} else if answering.Err() != nil {
		return ctx.Err()
	}
	publish := func(reply Message, failure error) error {
		if failure != nil {
			text := failure.Error()
			reply = Message{Properties: map[string]string{errorProperty: strings.ToValidUTF8(text[:min(len(text), 512)], "")}}
		}
		reply.Key, reply.OrderingKey, reply.Properties = requester, nil, with(reply.Properties, map[string]string{requestProperty: request.Properties[requestProperty]})
		_, err := replies.Publish(ctx, reply)
		return err
	}
	isHopeless := func(err error) bool { return errors.Is(err, ErrTooLarge) || errors.Is(err, ErrInvalid) }
	err := publish(reply, failure)
	if isHopeless(err) {
		if err = publish(Message{}, err); isHopeless(err) {
			return nil
		}
	}
	return err
}
