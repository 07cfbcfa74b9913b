package relay

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func listen(t *testing.T) net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func throughLine(t *testing.T, delay time.Duration) (r *Relay, caller, target net.Conn) {
	listener := listen(t)
	r = must(StartDelayed(listener.Addr().String(), delay))
	t.Cleanup(r.Close)
	caller, target = must(net.Dial("tcp", r.Address())), must(listener.Accept())
	t.Cleanup(func() { _, _ = caller.Close(), target.Close() })
	return r, caller, target
}

func TestALineDeliversEverythingInOrderBeforeTheHangUp(t *testing.T) {
	sent := make([]byte, 5*slabBytes+7)
	must(rand.Read(sent))
	for _, delay := range []time.Duration{0, 20 * time.Millisecond} {
		r, caller, target := throughLine(t, delay)
		go func() {
			_, _ = caller.Write(sent)
			_ = caller.Close()
		}()
		if got := must(io.ReadAll(target)); !bytes.Equal(got, sent) || r.Carried() != int64(len(sent)) {
			t.Errorf("with a delay of %v, %d bytes arrived and %d were counted, which are not the %d sent", delay, len(got), r.Carried(), len(sent))
		}
	}
}

func TestNothingLeavesALineEarlyInEitherDirection(t *testing.T) {
	_, caller, target := throughLine(t, time.Hour)
	must(io.WriteString(caller, "there"))
	must(io.WriteString(target, "back"))
	wantSilence(t, caller)
	wantSilence(t, target)
}

func TestALineTakesItsBoundWithoutDeliveringAndThenNoMore(t *testing.T) {
	_, caller, _ := throughLine(t, time.Hour)
	_ = caller.SetWriteDeadline(time.Now().Add(time.Minute))
	if err := inSlabs(lineBytes, caller.Write); err != nil {
		t.Fatal(err)
	}
	// The kernel's buffers take far less than this.
	_ = caller.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
	if err := inSlabs(lineBytes, caller.Write); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("as much again gets the error %v", err)
	}
}

func TestACutHoldsALineBack(t *testing.T) {
	r, caller, target := throughLine(t, 0)
	restore := r.Cut()
	must(io.WriteString(caller, "late"))
	_ = caller.Close()
	wantSilence(t, target)
	restore()
	if got := string(must(io.ReadAll(target))); got != "late" {
		t.Errorf("got %q after the cut", got)
	}
}

func TestARelayHangsUpWithNoTargetAndFollowsANewOne(t *testing.T) {
	r, _, _ := throughLine(t, 0)
	r.Retarget("")
	if got := must(io.ReadAll(must(net.Dial("tcp", r.Address())))); len(got) > 0 {
		t.Errorf("got %q from no target", got)
	}
	moved := listen(t)
	r.Retarget(moved.Addr().String())
	caller, target := must(net.Dial("tcp", r.Address())), must(moved.Accept())
	must(io.WriteString(target, "moved"))
	_ = target.Close()
	if got := string(must(io.ReadAll(caller))); got != "moved" {
		t.Errorf("got %q from the new target", got)
	}
}
