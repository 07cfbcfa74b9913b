package txn

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// stillLoop is one on which no time passes.
type stillLoop struct{ loop.Loop }

func (stillLoop) Now() time.Time                         { return time.Unix(1, 0) }
func (stillLoop) After(time.Duration, func()) loop.Timer { return nil }

func emptyCoordinator() *coordinator { return NewRouter(Config{}).Guest(NameOf(1)).(*coordinator) }

// busyCoordinator has one transaction that is open, and one that is finished. Its saves succeed at once.
func busyCoordinator() (c *coordinator, open entry.TxnID) {
	c = emptyCoordinator()
	c.Start(topic.Host{Loop: stillLoop{}, Changed: func() {}, Sync: func(done func(error)) { done(nil) }})
	note := func(info Info, _ error) { open = info.Txn }
	c.begin("", time.Minute, note)
	c.end(open, caller{}, topic.Committed, note)
	c.finish(c.unfinished[open])
	c.begin("role", time.Minute, note)
	c.join(open, caller{Role: "role"}, []Participant{{"a", ""}, {"b", "s"}}, false, note)
	return c, open
}

func wantReloads(t *testing.T, c *coordinator) {
	t.Helper()
	snapshot, next := c.Snapshot(), emptyCoordinator()
	if err := next.Apply(snapshot); err != nil || !bytes.Equal(next.Snapshot(), snapshot) || next.participants != c.participants {
		t.Fatalf("the snapshot %x loads as %x: %v", snapshot, next.Snapshot(), err)
	}
}

func TestUnknownOutcomeIsRefusedByName(t *testing.T) {
	stored, _ := (&statepb.Coordinator{Transactions: []*statepb.Transaction{{Sequence: 1, Outcome: 3}}}).MarshalVT()
	testkit.WantError(t, emptyCoordinator().Apply(stored), "outcome 3")
}

func FuzzSection(f *testing.F) {
	c, open := busyCoordinator()
	c.Delta()
	snapshot := c.Snapshot()
	c.end(open, caller{Any: true}, topic.Aborted, func(Info, error) {})
	f.Add(snapshot, c.Delta())
	c.finish(c.unfinished[open])
	f.Add(snapshot, c.Delta())
	f.Fuzz(func(t *testing.T, snapshot, delta []byte) {
		var err error
		c := emptyCoordinator()
		frugal.Check(t, len(snapshot)+len(delta), 0, func() { err = errors.Join(c.Apply(snapshot), c.Apply(delta)) })
		// A transaction that is both finished and not is dropped by the load after this one.
		for id, unfinished := range c.unfinished {
			if c.finished.of(id) != topic.Forgotten {
				c.untrack(unfinished)
			}
		}
		if err == nil {
			wantReloads(t, c)
		}
	})
}

func encoded(t testing.TB, message any) []byte {
	body, err := json.Marshal(message)
	testkit.Must(t, err)
	return body
}

func impossibleCalls(open entry.TxnID) []request {
	one, coordinator := []entry.TxnID{open}, NameOf(1)
	return []request{
		{Op: opEnd, Topic: coordinator, Txns: one, Outcome: 9},
		{Op: opEnd, Topic: coordinator, Outcome: topic.Aborted},
		{Op: opJoin, Topic: coordinator, Txns: []entry.TxnID{open, open}},
		{Op: opJoin, Topic: coordinator, Txns: one, Participants: []Participant{{Topic: "a/b"}}},
		{Op: opAsk, Topic: NameOf(2), Txns: one},
		{Op: opBegin, Topic: coordinator, Timeout: -1},
		{Op: opBegin, Topic: names.Topic{Tenant: "t", Namespace: "ns", Local: "x"}, Timeout: 1},
		{Op: opResolve, Topic: coordinator, Ended: []topic.Standing{{Txn: open}}},
	}
}

func TestImpossibleCallsAreRefused(t *testing.T) {
	_, open := busyCoordinator()
	for _, q := range impossibleCalls(open) {
		if _, err := decodeRequest(bytes.NewReader(encoded(t, q))); refusal.KindOf(err) != refusal.Invalid {
			t.Errorf("%+v gives %v", q, err)
		}
	}
}

// FuzzRequest has a coordinator serve whatever is accepted.
func FuzzRequest(f *testing.F) {
	_, open := busyCoordinator()
	for _, op := range []operation{opBegin, opExpect, opJoin, opEnd, opAsk, opDescribe, opList, opResolve} {
		q := about(op, open, caller{Role: "role"})
		if q.Timeout, q.Outcome, q.Participants = time.Minute, topic.Committed, []Participant{{"c", "s"}}; op == opBegin {
			q.Txns = nil
		}
		testkit.Must(f, q.check())
		f.Add(encoded(f, q))
	}
	for _, q := range impossibleCalls(open) {
		f.Add(encoded(f, q))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c, _ := busyCoordinator()
		frugal.Check(t, len(body), 0, func() {
			q, err := decodeRequest(bytes.NewReader(body))
			if err != nil || q.Topic != NameOf(1) {
				return
			}
			answers := 0
			if c.serve(q, func([]Info, error) { answers++ }); answers != 1 {
				t.Fatalf("%+v is answered %d times", q, answers)
			}
		})
		wantReloads(t, c)
	})
}

func FuzzResponse(f *testing.F) {
	c, _ := busyCoordinator()
	f.Add(encoded(f, response{Infos: c.list()}))
	f.Add(encoded(f, response{Infos: []Info{{Standing: topic.Standing{Outcome: 9}}}}))
	f.Add(encoded(f, response{Refusal: &refusal.Error{Kind: refusal.Full, Reason: "full"}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		frugal.Check(t, len(body), 0, func() {
			answer, err := decodeResponse(body)
			for i := 0; i < len(answer.Infos) && err == nil; i++ {
				if answer.Infos[i].Outcome.String() == "" {
					t.Fatalf("%+v has an outcome with no name", answer.Infos[i])
				}
			}
		})
	})
}
