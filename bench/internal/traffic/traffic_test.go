package traffic

import (
	"strings"
	"testing"
	"time"
)

func at(millis ...int64) (times []time.Time) {
	for _, ms := range millis {
		times = append(times, time.UnixMilli(ms))
	}
	return times
}

func TestLongestGap(t *testing.T) {
	from, to := time.UnixMilli(100), time.UnixMilli(200)
	for name, c := range map[string]struct {
		receipts      []time.Time
		start, length int64
	}{
		"within the span":                   {at(90, 110, 120, 190, 210), 120, 70},
		"begun before the span, in full":    {at(40, 150, 190, 210), 40, 110},
		"ended after the span, in full":     {at(90, 150, 900), 150, 750},
		"around the whole span":             {at(90, 300), 90, 210},
		"not those outside the span":        {at(0, 100, 160, 200, 900), 100, 60},
		"between batches, not within those": {at(100, 100, 170, 170, 200), 100, 70},
	} {
		got, ok := longestGap(c.receipts, from, to)
		if !ok || got.Start.UnixMilli() != c.start || got.Length.Milliseconds() != c.length {
			t.Errorf("%s: got %v from %d (ok: %v), want %dms from %d", name, got.Length, got.Start.UnixMilli(), ok, c.length, c.start)
		}
	}
	for _, receipts := range [][]time.Time{nil, at(90, 110), at(110, 210)} {
		if got, ok := longestGap(receipts, from, to); ok {
			t.Errorf("an open gap was given the length %v", got.Length)
		}
	}
}

func TestTheWorstTopicComesFirstAndASilentOneIsAnError(t *testing.T) {
	tr := &Traffic{topics: []*topic{{name: "calm", receipts: at(0, 20, 40)}, {name: "hit", receipts: at(0, 5, 40)}}}
	gaps, err := tr.Gaps(time.UnixMilli(10), time.UnixMilli(30))
	if err != nil || gaps[0].Topic != "hit" || gaps[0].Length != 35*time.Millisecond {
		t.Errorf("got %v (error: %v)", gaps, err)
	}
	tr.topics = append(tr.topics, &topic{name: "silent", receipts: at(0, 15)})
	if _, err := tr.Gaps(time.UnixMilli(10), time.UnixMilli(30)); err == nil {
		t.Error("a topic that never came back was left out")
	}
}

func steady(sequences ...int64) (stamps []stamp) {
	for _, sequence := range sequences {
		stamps = append(stamps, stamp{steadyClient, sequence})
	}
	return stamps
}

func TestAudit(t *testing.T) {
	other := stamp{sender: newClient}
	for name, c := range map[string]struct {
		confirmed, stored []stamp
		repeats           int
		failure           string
	}{
		"sent again":             {steady(0, 1, 2, 3), steady(0, 1, 2, 1, 2, 3), 2, ""},
		"failed and absent":      {steady(0, 2), steady(0, 2), 0, ""},
		"failed and stored late": {steady(0, 2), steady(0, 2, 1), 0, ""},
		"two senders":            {append(steady(0, 1), other), append([]stamp{other}, steady(0, 1)...), 0, ""},
		"lost in the middle":     {steady(0, 1, 2), steady(0, 2, 2), 0, "lost"},
		"lost at the end":        {steady(0, 1), steady(0), 0, "lost"},
		"lost by the new client": {append(steady(0), other), steady(0), 0, "lost"},
		"stored out of order":    {steady(0, 1, 2), steady(0, 2, 1, 2), 0, "order"},
		"confirmed out of order": {steady(1, 0), steady(1, 0), 0, "order"},
	} {
		repeats, err := audit(c.confirmed, c.stored)
		if repeats != c.repeats || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%s: got %d repeats and the error %v", name, repeats, err)
		}
	}
}
