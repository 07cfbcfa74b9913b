package swarm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

const entriesEach = 5

var (
	topics  = []string{"a", "b", "c"}
	single  = Shape{Messages: 1, MessageBytes: 100}
	batched = Shape{Messages: 4, MessageBytes: 200}
)

func publish(t *testing.T, config Config, shape Shape) (*Client, *Producers, error) {
	client := New(t.Context(), config)
	t.Cleanup(client.Close)
	producers, err := client.OpenProducers(topics, shape, 8)
	if err == nil {
		err = producers.Publish(entriesEach * int64(len(topics)))
	}
	return client, producers, err
}

func readBack(t *testing.T, config Config, producers *Producers) (*Consumers, error) {
	client := New(t.Context(), config)
	t.Cleanup(client.Close)
	consumers, err := client.Subscribe(OnEach(topics, ""), producers.shape)
	if err != nil {
		return nil, err
	}
	consumers.Start()
	return consumers, consumers.Await(producers.Confirmed)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestEachTopicGetsItsShareAndGivesItBack(t *testing.T) {
	for _, shape := range []Shape{single, batched, {Messages: 2, MessageBytes: mostBufferBytes}} {
		b := startFake(t)
		config := Config{URL: b.url, Connections: 2}
		_, producers, err := publish(t, config, shape)
		must(t, err)
		consumers, err := readBack(t, config, producers)
		must(t, err)
		if want := entriesEach * shape.Messages; producers.Confirmed(2) != want || consumers.Received() != 3*want {
			t.Errorf("%v: a topic has %d messages, and %d arrived in all", shape, producers.Confirmed(2), consumers.Received())
		}
		b.change(func() {
			if envelope, err := batch.Inspect(b.topics[namespace+"a"][1]); err != nil || int64(envelope.Messages) != shape.Messages || envelope.Sequence != shape.Messages {
				t.Errorf("%v: a broker reads the second entry as %+v (error: %v)", shape, envelope, err)
			}
		})
	}
}

func TestWhatABrokerGetsWrongFailsTheRun(t *testing.T) {
	for name, test := range map[string]struct {
		spoil      func(own, other [][]byte) [][]byte
		reattaches bool
		want       string
	}{
		"lost":               {func(own, _ [][]byte) [][]byte { return slices.Delete(own, 1, 2) }, false, "message 8 arrived when 4 was due"},
		"lost in a failover": {func(own, _ [][]byte) [][]byte { return slices.Delete(own, 1, 2) }, true, "message 8 arrived when 4 was due"},
		"the last is lost":   {func(own, _ [][]byte) [][]byte { return own[:entriesEach-1] }, false, "only 56 of 60 messages arrived"},
		"repeated":           {func(own, _ [][]byte) [][]byte { return slices.Insert(own, 1, own[0]) }, false, "message 0 arrived when 4 was due"},
		"of another topic":   {func(_, other [][]byte) [][]byte { return other }, false, "another topic"},
		"changed": {func(own, _ [][]byte) [][]byte {
			own[2][100] ^= 1
			return own
		}, false, "checksum"},
	} {
		t.Run(name, func(t *testing.T) {
			b := startFake(t)
			_, producers, err := publish(t, Config{URL: b.url}, batched)
			must(t, err)
			b.change(func() { b.topics[namespace+"b"] = test.spoil(b.topics[namespace+"b"], b.topics[namespace+"a"]) })
			_, err = readBack(t, Config{URL: b.url, Reattaches: test.reattaches, Patience: 500 * time.Millisecond}, producers)
			wantError(t, err, test.want)
		})
	}
}

func TestAReceiptOutOfTurnFailsTheRun(t *testing.T) {
	b := startFake(t)
	b.change(func() { b.receiptOffset = 1 })
	_, _, err := publish(t, Config{URL: b.url}, single)
	wantError(t, err, "message 1 was confirmed when 0 was due")
}

func TestRedirectsAreFollowedAndOnlyPassingRefusalsRetried(t *testing.T) {
	first, owner := startFake(t), startFake(t)
	first.change(func() { first.redirectTo = owner.url })
	owner.change(func() {
		owner.refusals = []pulsarpb.Code{pulsarpb.Code_CODE_NOT_READY, pulsarpb.Code_CODE_TOO_MANY_REQUESTS}
	})
	client, _, err := publish(t, Config{URL: first.url}, single)
	must(t, err)
	owner.change(func() {
		if client.Retries() != 2 || len(owner.topics) != len(topics) {
			t.Errorf("after %d retries the owner has %d topics", client.Retries(), len(owner.topics))
		}
		owner.refusals = []pulsarpb.Code{pulsarpb.Code_CODE_NOT_ALLOWED}
	})
	_, _, err = publish(t, Config{URL: first.url}, single)
	wantError(t, err, "NOT_ALLOWED")
}

func TestALostConnectionFailsTheRunUnlessTheClientReattaches(t *testing.T) {
	b := startFake(t)
	b.change(func() { b.hangUpAt = 7 })
	_, _, err := publish(t, Config{URL: b.url}, single)
	wantError(t, err, errUnreachable.Error())

	b = startFake(t)
	b.change(func() { b.hangUpAt = 7 })
	config := Config{URL: b.url, Reattaches: true}
	client, producers, err := publish(t, config, single)
	must(t, err)
	consumers, err := readBack(t, config, producers)
	must(t, err)
	if client.Reattachments() != 3 || consumers.Repeats() == 0 {
		t.Errorf("got %d reattachments and %d repeats", client.Reattachments(), consumers.Repeats())
	}
}
