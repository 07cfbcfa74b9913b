package budget

import "testing"

func TestEachPartyLeavesRoomForTheNext(t *testing.T) {
	shares := NewShares(6400)
	for _, want := range []struct {
		party string
		bytes int64
	}{{"a", 4800}, {"b", 1200}, {"c", 300}} {
		before := shares.Used()
		for shares.HasRoom(want.party) {
			shares.Charge(want.party, 100)
		}
		if got := shares.Used() - before; got != want.bytes {
			t.Fatalf("%s holds %d; want %d", want.party, got, want.bytes)
		}
	}
	if shares.Release("a", 4800); !shares.HasRoom("a") || len(shares.held) != 2 {
		t.Fatalf("after a release: %v", shares.held)
	}
}
