package main

import (
	"net"
	"strings"
	"testing"
)

func twoPosts(t *testing.T) (w *tripwire, second string) {
	w, err := newTripwire([]string{"127.0.0.1:0", "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	return w, w.posts[1].listener.Addr().String()
}

func TestTripwireNotesAConnectionThatIsAlreadyGone(t *testing.T) {
	w, address := twoPosts(t)
	connection, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	_ = connection.Close()
	if dialled, err := w.remove(); err != nil || dialled != address {
		t.Errorf("got %q and %v, want %s", dialled, err, address)
	}
}

func TestTripwireRefusesATakenPortAndDoesNotTripItself(t *testing.T) {
	w, address := twoPosts(t)
	if _, err := newTripwire([]string{address}); err == nil || !strings.Contains(err.Error(), "stop whatever has "+address) {
		t.Errorf("got %v", err)
	}
	if dialled, err := w.remove(); err != nil || dialled != "" {
		t.Errorf("got %q and %v, want nothing", dialled, err)
	}
}
