package stream_test

import (
	"cmp"
	"errors"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/varve-io/varve/bookie/stream"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
)

// mute never answers a fence.
type mute struct{ ledger.Unreachable }

func (mute) Fence(entry.LedgerID, func(int64, error)) {}

func serve(t *testing.T, address string, bookie ledger.Bookie) (string, func()) {
	listener, err := net.Listen("tcp", address)
	testkit.Must(t, err)
	server := stream.NewServer("b", bookie)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), server.Stop
}

func dial(t *testing.T, config stream.ClientConfig) *stream.Client {
	config.ID = cmp.Or(config.ID, "b")
	client, err := stream.Dial(config)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func fence(client *stream.Client) <-chan error {
	result := make(chan error, 1)
	client.Fence(1, func(_ int64, err error) { result <- err })
	return result
}

func TestBookieThatOnlyAnswersReadsFailsItsOtherCalls(t *testing.T) {
	address, _ := serve(t, "127.0.0.1:0", mute{ledger.Unreachable{Err: ledger.ErrNoEntry}})
	client := dial(t, stream.ClientConfig{Addr: address, Silence: time.Second})
	fenced := fence(client)
	testkit.Eventually(t, "the fence fails", func() bool {
		client.Read(ledger.ReadRequest{Ledger: 1}, func([]ledger.Entry, error) {})
		return len(fenced) > 0
	})
	testkit.WantError(t, <-fenced, "no answer for 1s")
}

func TestPendingCallsAreBoundedAndFailOnClose(t *testing.T) {
	address, _ := serve(t, "127.0.0.1:0", mute{})
	client := dial(t, stream.ClientConfig{Addr: address, Silence: time.Hour, MaxPendingBytes: 1})
	first := fence(client)
	testkit.WantError(t, testkit.Receive(t, "the second call to fail", fence(client)), "already waiting")
	testkit.Must(t, client.Close())
	testkit.WantError(t, testkit.Receive(t, "the first call to fail", first), "closed")
}

func TestAnotherBookieAtTheAddressDeniesNothing(t *testing.T) {
	address, _ := serve(t, "127.0.0.1:0", ledger.Unreachable{Err: ledger.ErrNoEntry})
	err := testkit.Receive(t, "an answer", fence(dial(t, stream.ClientConfig{ID: "other", Addr: address})))
	if testkit.WantError(t, err, "this is bookie b"); errors.Is(err, ledger.ErrNoEntry) {
		t.Fatal("the wrong bookie's answer was passed on")
	}
}

// It is the race detector that fails this.
func TestReconnectingMayMeetTheFirstCall(t *testing.T) {
	address, _ := serve(t, "127.0.0.1:0", ledger.Unreachable{Err: ledger.ErrNoEntry})
	for range 20 {
		client := dial(t, stream.ClientConfig{Addr: address})
		answered := fence(client)
		for ; len(answered) == 0; runtime.Gosched() {
			client.Reconnect()
		}
		if err := <-answered; !errors.Is(err, ledger.ErrNoEntry) {
			t.Fatal(err)
		}
	}
}

func TestClientOutlivesARestart(t *testing.T) {
	address, stop := serve(t, "127.0.0.1:0", mute{})
	client := dial(t, stream.ClientConfig{Addr: address, Silence: time.Hour})
	pending := fence(client)
	stop()
	testkit.WantError(t, testkit.Receive(t, "the call to fail", pending), "ended")

	serve(t, address, ledger.Unreachable{Err: ledger.ErrCorrupt})
	testkit.Eventually(t, "the new bookie's answer comes", func() bool {
		return errors.Is(testkit.Receive(t, "an answer", fence(client)), ledger.ErrCorrupt)
	})
}
