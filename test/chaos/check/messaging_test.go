package check

import (
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/test/chaos/history"
)

var repeat = history.ID{Topic: "t", Ledger: -1, Entry: -1}

// deduplicated is the good history with b stored once, and b and d confirmed as repeats. c is in
// two chunks. a and c have one key and b another, and the subscription is Key_Shared.
func deduplicated() *history.History {
	h := good()
	for i := range h.Sends {
		h.Sends[i].Deduplicated = true
	}
	h.Sends[1].ID, h.Sends[6].ID, h.Sends[5].Chunks = repeat, repeat, 2
	h.Sends[0].Key, h.Sends[1].Key, h.Sends[5].Key = "x", "y", "x"
	h.Chunks = []history.Chunk{chunk(7, 0), chunk(8, 1)}
	h.Clients[2].KeyShared = true
	allRead(h, a, b, u, c, d)
	h.Deliveries = nil
	deliver(h, 5, false, b, a, u, c, a, d)
	deliver(h, 200, true, b, u, d)
	return h
}

func chunk(entry int64, part int) history.Chunk {
	return history.Chunk{ID: at(entry, "").ID, Producer: "p", Number: 5, Part: part}
}

func TestRepeatsChunksAndKeysPass(t *testing.T) {
	h := deduplicated()
	if violations := Run(h, Standard(Enough(2))...); violations != nil {
		t.Fatal(violations)
	}
	// Batching by key lets one key overtake another.
	h.Sends[0].Number, h.Sends[1].Number = 1, 0
	if violations := Run(h, ProducerOrder); violations != nil {
		t.Fatal(violations)
	}
}

func TestEachBadMessagingHistoryIsCaught(t *testing.T) {
	for name, bad := range map[string]struct {
		broken Check
		says   string
		spoil  func(h *history.History)
	}{
		"it is stored twice":                  {ExactlyOnce, "b as each of [t@1:2:0 t@1:4:0]", func(h *history.History) { allRead(h, a, b, bAgain, u, c, d) }},
		"one with no receipt is stored twice": {ExactlyOnce, "u as each of", func(h *history.History) { allRead(h, a, b, u, at(7, "u"), c, d) }},
		"a new message is taken for a repeat": {ExactlyOnce, "vanished was confirmed as a repeat", func(h *history.History) {
			h.Sends[3].ID, h.Sends[3].Outcome = repeat, history.Confirmed
		}},
		"a repeat without deduplication":   {NoLoss, "confirmed as t@-1:-1:0", func(h *history.History) { h.Sends[1].Deduplicated = false }},
		"a chunk is stored twice":          {ChunksOnce, "chunk 0 of c is stored 2 times", func(h *history.History) { h.Chunks = append(h.Chunks, chunk(5, 0)) }},
		"a chunk is missing":               {ChunksOnce, "chunk 1 of c is stored 0 times", func(h *history.History) { h.Chunks = h.Chunks[:1] }},
		"a repeat leaves the subscription": {UnackedRemain, "t@1:10:0 is gone from s", func(h *history.History) { undeliver(h, d, true) }},
		"a reader stops short of a repeat": {Drained, "tail never got t@1:10:0", func(h *history.History) { read(h, "tail", a, b, u, c) }},
		"nobody has a repeat yet": {Drained, "tail never got d", func(h *history.History) {
			allRead(h, a, b, u, c)
			undeliver(h, d, false)
			undeliver(h, d, true)
		}},
		"a key is stored out of order": {ProducerOrder, "first got c", func(h *history.History) { h.Sends[0].Number = 9 }},
		"a key is delivered out of order": {KeyOrder, "t@1:8:0 before t@1:0:0", func(h *history.History) {
			h.Deliveries = slices.Delete(h.Deliveries, 1, 2)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := deduplicated()
			bad.spoil(h)
			violations := Run(h, Standard()...)
			if !slices.ContainsFunc(violations, func(v Violation) bool {
				return v.Promise == bad.broken.Promise && strings.Contains(v.String(), bad.says)
			}) {
				t.Fatalf("got %v; want %q, saying %q", violations, bad.broken.Promise, bad.says)
			}
		})
	}
}
