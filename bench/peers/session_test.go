package main

import (
	"context"
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/bench/internal/system"
)

// fakeTopic confirms everything, and delivers what its fault makes of that.
type fakeTopic struct {
	fault            func(sent [][]byte) [][]byte
	payloads         *message.Payloads
	sent             [][]byte
	consumer         *message.Arrivals
	pending, atLeave [][]byte
}

func (f *fakeTopic) NewPublisher(_ context.Context, payloadBytes int, _ system.Mode) (system.Publisher, error) {
	f.payloads = message.NewPayloads(payloadBytes, 1)
	return f, nil
}

func (f *fakeTopic) Send(context.Context) error {
	f.sent = append(f.sent, slices.Clone(f.payloads.Next()))
	return nil
}

// Flush holds back what is more than was sent, to arrive as late as it can.
func (f *fakeTopic) Flush(context.Context) error {
	if len(f.sent) > 0 {
		stored := f.fault(f.sent)
		onTime := min(len(stored), len(f.sent))
		f.pending, f.atLeave, f.sent = stored[:onTime], stored[onTime:], nil
		f.deliver(&f.pending)
	}
	return nil
}

func (f *fakeTopic) deliver(payloads *[][]byte) {
	if f.consumer != nil {
		for _, payload := range *payloads {
			f.consumer.Record(payload)
		}
		*payloads = nil
	}
}

func (f *fakeTopic) Close() {}

func (f *fakeTopic) Subscribe(_ context.Context, arrivals *message.Arrivals) (func(), error) {
	f.consumer = arrivals
	f.deliver(&f.pending)
	return func() {
		f.deliver(&f.atLeave)
		f.consumer = nil
	}, nil
}

func TestALostOrRepeatedMessageFailsTheRun(t *testing.T) {
	const noFault = "no fault"
	for name, fault := range map[string]func([][]byte) [][]byte{
		noFault:             func(m [][]byte) [][]byte { return m },
		"one lost":          func(m [][]byte) [][]byte { return [][]byte{m[0], m[2]} },
		"the last lost":     func(m [][]byte) [][]byte { return m[:2] },
		"one repeated":      func(m [][]byte) [][]byte { return [][]byte{m[0], m[0], m[1], m[2]} },
		"the last repeated": func(m [][]byte) [][]byte { return append(m, m[2]) },
		"two swapped":       func(m [][]byte) [][]byte { return [][]byte{m[1], m[0], m[2]} },
		"one cut short":     func(m [][]byte) [][]byte { return [][]byte{m[0], m[1][:50], m[2]} },
	} {
		for _, w := range []flow.Workload{flow.Publish100B, flow.Live100B} {
			synctest.Test(t, func(t *testing.T) {
				client := peer.Client{NeedsSubscription: true, Open: func(context.Context, *system.Server, string) (peer.Topic, error) {
					return peer.Topic{Client: &fakeTopic{fault: fault}, Delete: func(context.Context) error { return nil }}, nil
				}}
				s := &session{comparison: &comparison{options: options{dir: t.TempDir()}}, peer: peer.Peer{Description: peer.Description{Stores: true}}}
				err := s.run(t.Context(), trial{client: client, workload: w}, func(f *flow.Flow) error {
					_, err := f.SendFlatOut(t.Context(), math.MaxInt64, 3)
					return err
				})
				if (err == nil) != (name == noFault) {
					t.Errorf("%s with %s gives the error %v", w.Name, name, err)
				}
			})
		}
	}
}

func TestWarmUpEndsAfterThreePassesWithoutGain(t *testing.T) {
	for _, rising := range [][]float64{{}, {100, 100, 100}, {100, 100, 100, 110}, {100, 110, 100, 100}} {
		if hasLevelled(rising) {
			t.Errorf("%v has levelled", rising)
		}
	}
	if rates := []float64{50, 100, 90, 102, 95}; !hasLevelled(rates) {
		t.Errorf("%v has not levelled", rates)
	}
}
