package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/varvetest"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// rig is a server and a client, for topic t.
type rig struct {
	*client.Client
	t      *testing.T
	ctx    context.Context
	server *varvetest.Server
}

func start(t *testing.T, options ...varvetest.Option) *rig {
	t.Parallel()
	server := varvetest.Start(t, options...)
	return &rig{server.Client(), t, testkit.Context(t), server}
}

// behindRelay has a client of its own, which a test can cut off.
func (r *rig) behindRelay(options ...client.Option) (*rig, *testkit.Relay) {
	relay := testkit.NewRelay(r.t, r.server.Address)
	c := must(client.New(relay.Address, options...))
	r.t.Cleanup(func() { testkit.Must(r.t, c.Close()) })
	return &rig{c, r.t, r.ctx, r.server}, relay
}

func (r *rig) producer(options ...client.ProducerOption) *client.Producer {
	r.t.Helper()
	p, err := r.Producer(r.ctx, "t", options...)
	testkit.Must(r.t, err)
	return p
}

func (r *rig) consumer(kind client.SubscriptionType, options ...client.ConsumerOption) *client.Consumer {
	r.t.Helper()
	c, err := r.Subscribe(r.ctx, "t", "s", append(options, client.ConsumerType(kind), client.StartAt(client.Earliest()))...)
	testkit.Must(r.t, err)
	return c
}

func (r *rig) enqueue(p *client.Producer, payloads ...string) {
	r.t.Helper()
	for _, payload := range payloads {
		testkit.Must(r.t, p.PublishAsync(r.ctx, client.Message{Payload: []byte(payload)}, nil))
	}
}

// publishBatch stores them as one entry.
func (r *rig) publishBatch(payloads ...string) {
	r.t.Helper()
	request := &varvev1.PublishRequest{Topic: "t"}
	for _, payload := range payloads {
		request.Messages = append(request.Messages, &varvev1.Message{Payload: []byte(payload)})
	}
	_, err := r.api().Publish(r.ctx, request)
	testkit.Must(r.t, err)
}

func (r *rig) api() varvev1.MessagingServiceClient {
	return varvev1.NewMessagingServiceClient(testkit.DialGRPC(r.t, r.server.Address))
}

func (r *rig) take(c *client.Consumer, count int) (all []*client.Delivery) {
	r.t.Helper()
	for len(all) < count {
		more, err := c.Fetch(r.ctx, count-len(all))
		testkit.Must(r.t, err)
		all = append(all, more...)
	}
	return all
}

func (r *rig) read(from client.Position) (all []*client.Delivery) {
	r.t.Helper()
	for d, err := range r.Read(r.ctx, "t", from) {
		testkit.Must(r.t, err)
		all = append(all, d)
	}
	return all
}

func (r *rig) partition(count uint32) {
	r.t.Helper()
	_, err := r.Admin().CreateTopic(r.ctx, &varvev1.CreateTopicRequest{Topic: "t", Partitions: count})
	testkit.Must(r.t, err)
}

func (r *rig) setPolicy(name, value string) {
	r.t.Helper()
	_, err := r.Admin().SetPolicy(r.ctx, &varvev1.SetPolicyRequest{Scope: &varvev1.Scope{Of: &varvev1.Scope_Namespace{Namespace: "public/default"}}, Name: name, Value: value})
	testkit.Must(r.t, err)
}

func (r *rig) backlog() int64 {
	r.t.Helper()
	topic, err := r.Admin().GetTopic(r.ctx, &varvev1.GetTopicRequest{Topic: "t"})
	testkit.Must(r.t, err)
	return topic.GetSubscriptions()[0].GetBacklog()
}

// onTopic calls an admin route of t.
func (r *rig) onTopic(method, action string) {
	r.t.Helper()
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(r.ctx, method, r.server.HTTPURL+"/admin/v2/persistent/public/default/t/"+action, nil)))
	testkit.Must(r.t, err)
	defer func() { check(response.Body.Close()) }()
	if response.StatusCode >= http.StatusMultipleChoices {
		r.t.Fatalf("%s: %s", action, must(io.ReadAll(response.Body)))
	}
}

func payloadsOf(deliveries []*client.Delivery) (payloads []string) {
	for _, d := range deliveries {
		payloads = append(payloads, string(d.Payload))
	}
	return payloads
}

func wantSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.300v; want %.300v", got, want)
	}
}

func wantFailure(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) || errors.Is(err, client.ErrOutcomeUnknown) != errors.Is(kind, client.ErrOutcomeUnknown) {
		t.Fatalf("got %v; want %q with %q", err, kind, words)
	}
}

func errOf[T any](_ T, err error) error { return err }
