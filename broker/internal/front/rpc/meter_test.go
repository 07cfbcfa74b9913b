package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func frameOf(kind, flags byte, stream uint32, body string) []byte {
	head := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))<<8|uint32(kind)), flags)
	return append(binary.BigEndian.AppendUint32(head, stream), body...)
}

// metered has a call on each odd stream, holding so many bytes.
func metered(t *testing.T, in *intake, sizes ...int) (m *meter, calls []context.Context) {
	socket, _ := net.Pipe()
	m = newMeter(in, socket)
	m.arrived(make([]byte, prefaceBytes))
	for i, size := range sizes {
		ctx, end := context.WithCancelCause(t.Context())
		m.arrived(frameOf(frameHeaders, flagEndHeaders, uint32(2*i+1), ""))
		testkit.Must(t, m.latest.begin(false, end))
		m.arrived(frameOf(frameData, 0, uint32(2*i+1), string(make([]byte, size))))
		calls = append(calls, ctx)
	}
	return m, calls
}

func TestPaddingAndEndedCallsHoldNothing(t *testing.T) {
	m, _ := metered(t, newIntake(nil), 10, 200, 0)
	m.arrived(frameOf(frameData, flagPadded, 5, "\x02abc\x00\x00"))
	m.arrived(frameOf(frameReset, 0, 1, "code"))
	m.leaving(frameOf(frameHeaders, flagEndHeaders|flagEndStream, 3, "trailers"))
	m.arrived(frameOf(frameData, 0, 3, "late"))
	if held := m.intake.held.Load(); held != 3 {
		t.Fatalf("%d bytes are held", held)
	}
}

func TestOnlyTheLargestCallsAreRefusedAndOneThatStaysCostsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake(slog.New(slog.DiscardHandler))
		in.limit.Store(4 << 20)
		large, calls := metered(t, in, 3<<20, 1<<20)
		modest, others := metered(t, in, 1<<20)
		if in.hasRoomFor(large) || !in.hasRoomFor(modest) {
			t.Fatal("only the connection that is over its share should wait")
		}
		in.awaitRoom(large)
		if large.closed.Load() {
			t.Fatal("the connection was not read, so the refusal could not have been sent")
		}
		// What a refused call takes afterwards counts again.
		for more := 0; !large.closed.Load(); more++ {
			if more > int(leaveWithin/pauseFor) {
				t.Fatalf("it is still read, with %d bytes", large.held.Load())
			}
			large.arrived(frameOf(frameData, 0, 1, string(make([]byte, 2<<20))))
			in.awaitRoom(large)
		}
		testkit.WantError(t, context.Cause(calls[0]), "4194304 bytes of gRPC requests")
		if calls[1].Err() != nil || others[0].Err() != nil || !large.closed.Load() || modest.closed.Load() || in.held.Load() != 1<<20 || large.refused.Load() != 0 {
			t.Fatalf("the others have %v and %v, and %d bytes are held", calls[1].Err(), others[0].Err(), in.held.Load())
		}
	})
}

func TestShortPausesAddUpUntilThereIsPlentyOfRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake(nil)
		in.limit.Store(4 << 20)
		m, calls := metered(t, in, 4<<20)
		take := func(bytes int) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.latest.add(&m.latest.unread, int64(bytes))
		}
		pause := func() {
			take(1)
			time.AfterFunc(pauseFor*3/5, func() { take(-1) })
			in.awaitRoom(m)
		}
		pause()
		take(-2 << 20)
		in.awaitRoom(m)
		take(2 << 20)
		pause()
		testkit.Must(t, context.Cause(calls[0]))
		pause()
		testkit.WantError(t, context.Cause(calls[0]), "4194304 bytes of gRPC requests")
	})
}

func TestSmallCallsAreRefusedOnlyOnAConnectionThatIsOverItsShare(t *testing.T) {
	ended := func(calls []context.Context) int {
		return len(slices.DeleteFunc(calls, func(call context.Context) bool { return call.Err() == nil }))
	}
	for name, test := range map[string]struct {
		first, second []int
		ended         [2]int
	}{
		"the memory is in large calls":     {[]int{4 << 20, 10, lightBytes}, []int{3 << 20, 200 << 10, lightBytes}, [2]int{1, 1}},
		"it is in small ones":              {slices.Repeat([]int{lightBytes}, 64), []int{200 << 10}, [2]int{20, 0}},
		"and one call is a little greater": {append(slices.Repeat([]int{lightBytes}, 63), lightBytes+1), []int{200 << 10}, [2]int{20, 0}},
	} {
		in := newIntake(nil)
		in.limit.Store(4 << 20)
		_, first := metered(t, in, test.first...)
		_, second := metered(t, in, test.second...)
		in.relieve()
		if got := [2]int{ended(first), ended(second)}; got != test.ended {
			t.Errorf("%s: %v calls are ended; want %v", name, got, test.ended)
		}
	}
}

func TestAConnectionThatSitsOnSmallCallsIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake(slog.New(slog.DiscardHandler))
		in.limit.Store(4 << 20)
		sitting, _ := metered(t, in, slices.Repeat([]int{lightBytes}, 72)...)
		in.awaitRoom(sitting)
		time.Sleep(2 * leaveWithin)
		other, calls := metered(t, in, 1200<<10, 1200<<10)
		if in.awaitRoom(other); !sitting.closed.Load() || calls[0].Err() != nil || calls[1].Err() != nil {
			t.Fatalf("closed is %v, and another connection's calls have %v and %v", sitting.closed.Load(), calls[0].Err(), calls[1].Err())
		}
	})
}

func TestARequestIsNotDecodedIntoMemoryThatIsNotThere(t *testing.T) {
	in := newIntake(nil)
	in.limit.Store(1 << 20)
	m, _ := metered(t, in, 0)
	of, emptyMessages := new(varvev1.PublishRequest).ProtoReflect().Descriptor(), bytes.Repeat([]byte{2<<3 | 2, 0}, 10_000)
	testkit.Must(t, m.latest.vet(of, emptyMessages))
	testkit.WantError(t, m.latest.vet(of, emptyMessages), "1048576 bytes of gRPC requests")
	if m.latest.finish(); in.held.Load() != 0 {
		t.Fatalf("%d bytes are left", in.held.Load())
	}
}
