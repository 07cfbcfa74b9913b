package dedup

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/entry"
)

// topic is a log with a table, which is saved at checkpoints and replayed at loads.
type topic struct {
	*Table
	log   []entry.Entry
	saved [][]byte
}

func newTopic() *topic {
	t := &topic{Table: New()}
	t.Enable(0)
	t.saved = [][]byte{t.Delta()}
	return t
}

func (t *topic) send(e entry.Envelope) bool {
	e.Producer = 1
	fresh := t.Admit(&e)
	if fresh {
		t.log = append(t.log, entry.Entry{Number: entry.Number(len(t.log)), Envelope: e})
		t.Observe(t.log[len(t.log)-1:])
	}
	return fresh
}

func (t *topic) checkpoint() {
	t.Checkpoint(time.UnixMilli(0), nil, nil)
	t.saved = append(t.saved, t.Delta())
}

func (t *topic) reload() {
	t.Table = New()
	for _, section := range t.saved {
		if err := t.Apply(section); err != nil {
			panic(err)
		}
	}
	t.Observe(t.log[t.Through():])
}

func batchOf(ids ...int64) entry.Envelope {
	return entry.Envelope{Sequence: slices.Min(ids), Highest: slices.Max(ids), Messages: uint32(len(ids)), Unordered: true}
}

func single(id int64) entry.Envelope { return entry.Envelope{Sequence: id, Highest: id, Messages: 1} }

func TestWhatIsARepeat(t *testing.T) {
	chunk := func(of uint64, index, messages uint32) entry.Envelope {
		return entry.Envelope{Sequence: 5, Highest: 5, ChunkOf: of, Chunk: index, Messages: messages}
	}
	movedChunk := func(sequence int64) entry.Envelope {
		return entry.Envelope{Sequence: sequence, Highest: sequence, ChunkOf: 7, Moved: true}
	}
	for name, test := range map[string]struct {
		before []entry.Envelope
		sent   entry.Envelope
		fresh  bool
	}{
		"a lower id, from a client that keeps order": {[]entry.Envelope{single(9)}, single(4), false},
		"an id that was passed over":                 {[]entry.Envelope{batchOf(9)}, batchOf(4), true},
		"an id that was passed over long ago":        {[]entry.Envelope{batchOf(lateIDs + 5)}, batchOf(4), false},
		"a batch that is part old":                   {[]entry.Envelope{batchOf(3, 4)}, batchOf(3, 4, 5), true},
		"a batch that is new in its middle":          {[]entry.Envelope{batchOf(0), batchOf(2)}, batchOf(0, 1, 2), true},
		"old ids, batched afresh":                    {[]entry.Envelope{batchOf(0, 1), batchOf(2, 3)}, batchOf(1, 2), false},
		"another key's batch":                        {[]entry.Envelope{batchOf(0, 3)}, batchOf(1, 2), true},
		"the same, among batches that are part old":  {[]entry.Envelope{batchOf(0, 1, 2, 3, 4), batchOf(3, 6), batchOf(4, 7)}, batchOf(5), true},
		"the greatest id":                            {[]entry.Envelope{batchOf(0), batchOf(1<<63 - 1)}, batchOf(1<<63 - 1), false},
		"a chunk among another message's":            {[]entry.Envelope{chunk(7, 0, 0), chunk(9, 0, 0), single(1)}, chunk(7, 0, 0), false},
		"the next chunk":                             {[]entry.Envelope{chunk(7, 0, 0)}, chunk(7, 1, 0), true},
		"an earlier chunk":                           {[]entry.Envelope{chunk(7, 0, 0), chunk(7, 1, 0)}, chunk(7, 0, 0), false},
		"a chunk of a whole message":                 {[]entry.Envelope{chunk(7, 0, 0), chunk(7, 1, 1)}, chunk(7, 0, 0), false},
		"another message for an id cut short":        {[]entry.Envelope{chunk(7, 0, 0)}, chunk(9, 0, 0), true},
		"a chunk that is moved afresh":               {[]entry.Envelope{movedChunk(10)}, movedChunk(20), true},
		"a chunk's move, repeated":                   {[]entry.Envelope{movedChunk(10)}, movedChunk(10), false},
		"an id past the signed range":                {[]entry.Envelope{single(-5)}, single(-4), true},
	} {
		topic := newTopic()
		for _, e := range test.before {
			topic.send(e)
		}
		if topic.send(test.sent) != test.fresh {
			t.Errorf("%s: fresh is %v", name, !test.fresh)
		}
	}
}

// A producer sends its ids in any order and grouping, and after each failure sends again from any earlier batch.
func TestEachBatchIsStoredOnceThroughAnyLoads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var frames []entry.Envelope
		next := rapid.Int64Range(1, 40).Draw(t, "messages")
		var ids []int64
		for id := range next {
			ids = append(ids, id)
		}
		for ids = rapid.Permutation(ids).Draw(t, "order"); len(ids) > 0; {
			size := rapid.IntRange(1, min(len(ids), 4)).Draw(t, "batch")
			frames, ids = append(frames, batchOf(ids[:size]...)), ids[size:]
		}
		topic := newTopic()
		for i, frame := range frames {
			if !topic.send(frame) {
				t.Fatalf("batch %d, %+v, is dropped", i, frame)
			}
			switch rapid.IntRange(0, 3).Draw(t, "event") {
			case 0:
				topic.checkpoint()
			case 1:
				topic.saved = [][]byte{topic.Snapshot()}
			case 2:
				topic.reload()
			}
			for _, again := range frames[rapid.IntRange(0, i).Draw(t, "resent from") : i+1] {
				if topic.send(again) {
					t.Fatalf("%+v is stored twice", again)
				}
			}
		}
		if last := topic.LastSequence(1); last != next-1 {
			t.Fatalf("the last id is %d; want %d", last, next-1)
		}
	})
}

func TestOnlyIdleProducersAreForgotten(t *testing.T) {
	topic := newTopic()
	topic.send(single(3))
	later := time.UnixMilli(0).Add(ForgetAfter)
	if topic.Checkpoint(later, map[uint64]bool{1: true}, nil); topic.LastSequence(1) != 3 {
		t.Fatal("an attached producer is forgotten")
	}
	topic.saved = append(topic.saved, topic.Delta())
	topic.Checkpoint(later, nil, nil)
	topic.saved = append(topic.saved, topic.Delta())
	if topic.reload(); topic.LastSequence(1) != None {
		t.Fatal("an idle producer is remembered")
	}
}

func TestAMoverOutlastsALongOutageAndCrowdsNobodyOut(t *testing.T) {
	table, now := New(), time.UnixMilli(1e12)
	table.EnableOnRequest(0)
	for n := range MaxProducers + 1 {
		table.Observe([]entry.Entry{{Number: entry.Number(n), Envelope: entry.Envelope{Producer: uint64(n + 1), Messages: 1, Idempotent: true, Moved: n > 0, UnixMillis: now.UnixMilli()}}})
	}
	for after, want := range []struct{ producer, mover int64 }{{0, 0}, {None, 0}} {
		table.Checkpoint(now.Add(time.Duration(after)*30*24*time.Hour), nil, nil)
		if producer, mover := table.LastSequence(1), table.LastSequence(2); producer != want.producer || mover != want.mover {
			t.Errorf("after %d months the producer is at %d, and the mover at %d", after, producer, mover)
		}
	}
}
