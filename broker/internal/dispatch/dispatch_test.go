package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/entry"
)

func (s *stage) want(t *testing.T, holds string, sinks ...*sink) {
	t.Helper()
	s.run()
	got := ""
	for _, c := range sinks {
		got += fmt.Sprint(c.holds)
	}
	if got != holds {
		t.Fatalf("the consumers have %s; want %s", got, holds)
	}
}

func (s *stage) wantStalled(t *testing.T, reason Reason, words string) {
	t.Helper()
	if why := s.Status().Stall; why.Reason != reason || !strings.Contains(why.Words, words) {
		t.Fatalf("it says %q; want %s and %q", why, reason, words)
	}
}

func plain(count int) []entry.Envelope { return make([]entry.Envelope, count) }

func TestSharedTakesTurnsAndSendsWholeBatches(t *testing.T) {
	s := newStage(1000)
	for n := range uint32(9) {
		s.publish(entry.Envelope{Messages: 1 + n%3})
	}
	s.wantStalled(t, NoConsumer, "no consumer")
	a, b := s.join(Attach{Type: Shared, Name: "a"}, 2), s.join(Attach{Type: Shared}, 6)
	s.want(t, "[0 2][1 3 4 5]", a, b)
	s.wantStalled(t, SlowConsumer, `"a" has no permits`)
}

func TestStatusLeavesTheTurnWhereItIs(t *testing.T) {
	s := newStage(1000)
	s.join(Attach{Type: Shared}, 0)
	s.join(Attach{Type: Shared}, 1)
	s.publish(plain(1)...)
	before := s.turn
	if stall := s.Status().Stall; stall != (Stall{}) || s.turn != before {
		t.Fatalf("it says %q, and the turn has gone from %d to %d", stall, before, s.turn)
	}
}

func TestWorsePriorityGetsOnlyWhatTheBetterCannotTake(t *testing.T) {
	s := newStage(1000)
	s.publish(plain(6)...)
	s.want(t, "[4 5][0 2][1 3]", s.join(Attach{Type: Shared, Priority: 1}, 9), s.join(Attach{Type: Shared}, 2), s.join(Attach{Type: Shared}, 2))
}

func TestLimitsOnUnackedMessages(t *testing.T) {
	s := newStage(1000)
	s.config.MaxUnackedOfConsumer, s.config.MaxUnacked = 2, 3
	s.publish(plain(6)...)
	a := s.join(Attach{Type: Shared, Name: "a"}, 9)
	s.want(t, "[0 1]", a)
	s.wantStalled(t, UnackedLimit, "the limit for a consumer is 2")
	b := s.join(Attach{Type: Shared}, 9)
	s.want(t, "[0 1][2]", a, b)
	s.wantStalled(t, UnackedLimit, "the limit for a subscription is 3")
	s.Ack(b.Consumer, 2, nil)
	s.want(t, "[0 1][2 3]", a, b)
}

func TestFailoverStartsOverWithTheNextConsumer(t *testing.T) {
	s := newStage(1000)
	s.publish(plain(3)...)
	first, second := s.join(Attach{Type: Failover, Name: "z"}, 9), s.join(Attach{Type: Failover, Name: "a"}, 9)
	s.want(t, "[0 1 2][]", first, second)
	s.Ack(first.Consumer, 1, nil)
	s.Redeliver(second.Consumer, nil, nil)
	s.want(t, "[0 1 2][]", first, second)
	if s.Detach(first.Consumer); !first.active || !second.active {
		t.Fatal("a consumer was not told that it is active")
	}
	s.want(t, "[0 2]", second)
}

func TestFailoverSpreadsPartitionsByName(t *testing.T) {
	active := ""
	for partition := range int32(3) {
		s := newStage(1000)
		s.config.Partition = partition
		for _, c := range []*sink{
			s.join(Attach{Type: Failover, Name: "c"}, 1), s.join(Attach{Type: Failover, Name: "a", Priority: 1}, 1), s.join(Attach{Type: Failover, Name: "b"}, 1),
		} {
			if c.active {
				active += c.Name
			}
		}
	}
	if active != "bcb" {
		t.Fatalf("the partitions go to %q", active)
	}
}

func TestKeysAreSplitAsPulsarSplitsThem(t *testing.T) {
	s := newStage(1000)
	var sinks []*sink
	for range 3 {
		sinks = append(sinks, s.join(Attach{Type: KeyShared}, 0))
	}
	ranges := func() (all []KeyRange) {
		for _, c := range sinks {
			all = append(all, s.StatusOf(c.Consumer).Ranges...)
		}
		return all
	}
	if got := ranges(); !slices.Equal(got, []KeyRange{{32769, 65535}, {16385, 32768}, {0, 16384}}) {
		t.Fatalf("the ranges are %v", got)
	}
	s.Detach(sinks[0].Consumer)
	if got := ranges(); !slices.Equal(got, []KeyRange{{16385, 65535}, {0, 16384}}) {
		t.Fatalf("the ranges are %v", got)
	}
}

func TestHeldMessageBlocksOnlyItsOwnKey(t *testing.T) {
	s := newStage(1000)
	s.publish(keyed(1))
	old := s.join(Attach{Type: KeyShared, Name: "old"}, 9)
	s.want(t, "[0]", old)
	newcomer := s.join(Attach{Type: KeyShared}, 9)
	s.publish(keyed(1), keyed(2), keyed(60000), keyed(1))
	s.want(t, "[0 3][2]", old, newcomer)
	s.wantStalled(t, KeyHeld, `held by consumer "old"`)
	s.Ack(old.Consumer, 0, nil)
	s.want(t, "[0 3][2 1 4]", old, newcomer)
}

func TestStickyRanges(t *testing.T) {
	s := newStage(1000)
	sticky := func(first, last int32) Attach {
		return Attach{Type: KeyShared, Keys: KeyPolicy{Sticky: true, Ranges: []KeyRange{{first, last}}}}
	}
	s.publish(keyed(10), keyed(5), keyed(11))
	low := s.join(sticky(0, 9), 9)
	s.want(t, "[1]", low)
	s.wantStalled(t, KeyHeld, "no consumer has asked for key hash 10")
	for _, refused := range []Attach{sticky(9, 20), {Type: KeyShared}, {Type: Shared}} {
		if _, err := s.tryJoin(refused, 0); err == nil {
			t.Fatalf("%+v is let in", refused)
		}
	}
	s.want(t, "[1][0 2]", low, s.join(sticky(10, 20), 9))
}

func TestChunksGoToOneConsumerAndHoldUpNoOther(t *testing.T) {
	s := newStage(1000)
	s.publish(entry.Envelope{ChunkOf: 7})
	a, b := s.join(Attach{Type: Shared}, 1), s.join(Attach{Type: Shared}, 9)
	s.want(t, "[0][]", a, b)
	a.blocked = true
	s.publish(entry.Envelope{ChunkOf: 7, Messages: 1}, entry.Envelope{})
	s.want(t, "[0][2]", a, b)
	a.blocked = false
	s.want(t, "[0 1][2]", a, b)
}

func TestChunkedMessageIsFinishedWhereItBeganThoughItsKeyMoves(t *testing.T) {
	s := newStage(1000)
	chunk := func(of uint64, slot uint16, index, messages uint32) entry.Envelope {
		return entry.Envelope{Keyed: true, KeyHash: slot, ChunkOf: of, Chunk: index, Messages: messages}
	}
	// The second message is never finished.
	s.publish(chunk(7, 1, 0, 0), chunk(9, 2, 0, 0))
	old := s.join(Attach{Type: KeyShared}, 2)
	s.want(t, "[0 1]", old)
	newcomer := s.join(Attach{Type: KeyShared}, 9)
	s.publish(chunk(7, 1, 1, 1), keyed(1), keyed(2))
	s.want(t, "[0 1 2][4]", old, newcomer)
	s.Ack(old.Consumer, 2, nil)
	s.want(t, "[0 1 2][4 3]", old, newcomer)
}

func TestTimeToLiveOfADelayedEntryStartsWhenItIsDue(t *testing.T) {
	s := newStage(1000)
	s.config.TTL, s.now = 5*time.Second, time.UnixMilli(16_000)
	s.publish(entry.Envelope{UnixMillis: 1}, entry.Envelope{UnixMillis: 1, DueMillis: 15_000}, entry.Envelope{UnixMillis: 12_000})
	if s.want(t, "[1 2]", s.join(Attach{Type: Shared}, 9)); !s.cursor.IsAcked(0) {
		t.Fatal("the expired entry is still in the backlog")
	}
}

func TestWhatIsCachedWhileMemoryIsAwaitedIsNotRead(t *testing.T) {
	s := newStage(1000)
	s.publish(entry.Envelope{}, entry.Envelope{})
	c := s.join(Attach{Type: Exclusive}, 10)
	s.Wake(nil)
	s.allCached = true
	if s.run(); len(c.holds) != 2 || s.reads != 0 {
		t.Fatalf("it has %v after %d reads", c.holds, s.reads)
	}
}
