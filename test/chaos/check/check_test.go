package check

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/test/chaos/history"
)

func at(entry int64, payload history.Payload) history.Message {
	return history.Message{ID: history.ID{Topic: "t", Ledger: 1, Entry: entry}, Payload: payload}
}

// The log of the good history. b was sent again after a reconnect, and u never had a receipt.
var a, b, bAgain, u, c, d = at(0, "a"), at(2, "b"), at(4, "b"), at(6, "u"), at(8, "c"), at(10, "d")

// good has every oddity that is allowed.
func good() *history.History {
	send := func(number int, m history.Message, began time.Duration, outcome history.Outcome) history.Send {
		if outcome != history.Confirmed {
			m.ID = history.ID{Topic: "t"}
		}
		return history.Send{Message: m, Producer: "p", Number: number, Began: began, Ended: began + 1, Outcome: outcome}
	}
	ack := func(m history.Message, began time.Duration, outcome history.Outcome) history.Ack {
		return history.Ack{ID: m.ID, Subscription: "s", Consumer: "consumer", Began: began, Ended: began + 1, Outcome: outcome}
	}
	h := &history.History{
		Healed: 100,
		Clients: []history.Client{
			{Name: "p", Role: history.Producer, Topics: []string{"t"}},
			{Name: "tail", Role: history.Reader, Topics: []string{"t"}},
			{Name: "consumer", Role: history.Consumer, Topics: []string{"t"}, Subscription: "s"},
		},
		Sends: []history.Send{
			send(0, a, 10, history.Confirmed), send(1, bAgain, 20, history.Confirmed), send(2, u, 30, history.Unknown),
			send(3, at(0, "vanished"), 40, history.Unknown), send(4, at(0, "refused"), 50, history.Failed),
			send(5, c, 110, history.Confirmed), send(6, d, 120, history.Confirmed),
		},
		Acks: []history.Ack{ack(a, 60, history.Confirmed), ack(bAgain, 70, history.Unknown), ack(u, 70, history.Unknown), ack(c, 130, history.Confirmed), ack(a, 140, history.Confirmed)},
	}
	lateRepeat := at(12, "c")
	read(h, "tail", a, b, b, bAgain, u, c, d, lateRepeat)
	read(h, "final1", a, b, bAgain, u, c, d)
	read(h, "final2", a, b, bAgain, u, c, d)
	deliver(h, 5, false, a, b, a, bAgain, u, c, d, lateRepeat)
	deliver(h, 200, true, b, u, d)
	return h
}

// read replaces what a reader read.
func read(h *history.History, reader string, messages ...history.Message) {
	h.Reads = slices.DeleteFunc(h.Reads, func(r history.Read) bool { return r.Reader == reader })
	for _, m := range messages {
		h.Reads = append(h.Reads, history.Read{Message: m, Reader: reader, At: 122, Final: reader != "tail"})
	}
}

func allRead(h *history.History, messages ...history.Message) {
	for _, reader := range []string{"tail", "final1", "final2"} {
		read(h, reader, messages...)
	}
}

func deliver(h *history.History, subscribed time.Duration, final bool, messages ...history.Message) {
	for _, m := range messages {
		h.Deliveries = append(h.Deliveries, history.Delivery{Message: m, Subscription: "s", Subscribed: subscribed, Final: final})
	}
}

func undeliver(h *history.History, m history.Message, final bool) {
	h.Deliveries = slices.DeleteFunc(h.Deliveries, func(d history.Delivery) bool { return d.Message == m && d.Final == final })
}

func TestAllowedOdditiesPass(t *testing.T) {
	if violations := Run(good(), Standard(Enough(2))...); violations != nil {
		t.Fatal(violations)
	}
}

func TestEachBadHistoryBreaksItsOwnPromiseOnly(t *testing.T) {
	enough := Enough(2)
	for name, bad := range map[string]struct {
		broken Check
		says   string
		spoil  func(h *history.History)
	}{
		"a confirmed message is nowhere": {NoLoss, "a was confirmed as t@1:0:0", func(h *history.History) {
			allRead(h, b, bAgain, u, c, d)
			undeliver(h, a, false)
		}},
		"a receipt has the zero id": {NoLoss, "confirmed as t@0:0:0", func(h *history.History) {
			h.Sends[0].ID = history.ID{Topic: "t"}
			h.Acks[0].ID = h.Sends[0].ID
		}},
		"a reader gets another payload": {NoChange, "t@1:4:0 is b to p, and a to final2", func(h *history.History) {
			read(h, "final2", a, b, at(4, "a"), u, c, d)
		}},
		"two receipts have one id": {NoChange, "t@1:0:0 is a to p, and vanished to p", func(h *history.History) {
			h.Sends[3].ID, h.Sends[3].Outcome = a.ID, history.Confirmed
		}},
		"a consumer gets another payload": {NoChange, "and a to s", func(h *history.History) { deliver(h, 5, false, at(2, "a")) }},
		"nobody sent it":                  {NoInvention, "nobody sent it", func(h *history.History) { allRead(h, a, at(1, "x"), b, bAgain, u, c, d) }},
		"it was sent to another topic":    {NoInvention, "nobody sent it there", func(h *history.History) { h.Sends[2].ID.Topic = "other" }},
		"a failed send is stored":         {NoInvention, "had failed", func(h *history.History) { allRead(h, a, b, bAgain, u, at(7, "refused"), c, d) }},
		"a send is overtaken": {ProducerOrder, "first got b, as t@1:2:0, after u", func(h *history.History) {
			allRead(h, a, at(1, "u"), b, bAgain, u, c, d)
		}},
		"a tailing reader skips one": {ReadersAgree, "message 1 is t@1:4:0 to tail", func(h *history.History) { read(h, "tail", a, bAgain, u, c, d) }},
		"a tailing reader saw what is gone": {ReadersAgree, "t@1:7:0 to tail", func(h *history.History) {
			read(h, "tail", a, b, bAgain, u, at(7, "vanished"), c, d)
		}},
		"a consumer saw what is gone":  {ReadersAgree, "s delivered t@1:7:0", func(h *history.History) { deliver(h, 5, false, at(7, "vanished")) }},
		"final readers differ":         {ReadersAgree, "to final2", func(h *history.History) { read(h, "final2", a, b, bAgain, c, d) }},
		"a final reader goes on":       {ReadersAgree, "final2 read 7", func(h *history.History) { read(h, "final2", a, b, bAgain, u, c, d, at(12, "c")) }},
		"ids fall":                     {ReadersAgree, "t@1:2:0 after t@1:4:0", func(h *history.History) { allRead(h, a, bAgain, b, u, c, d) }},
		"an ack is undone in the end":  {AcksHold, "ack of t@1:8:0", func(h *history.History) { deliver(h, 200, true, c) }},
		"an ack is undone for a while": {AcksHold, "ack of t@1:0:0 at 61ns", func(h *history.History) { deliver(h, 80, false, a) }},
		"an unacked message is gone":   {UnackedRemain, "t@1:10:0 is gone from s", func(h *history.History) { undeliver(h, d, true) }},
		"a failed ack takes effect":    {UnackedRemain, "t@1:4:0 is gone from s", func(h *history.History) { h.Acks[1].Outcome = history.Failed }},
		"a producer is stuck":          {Progress, "producer p has done nothing", func(h *history.History) { h.Healed = 125 }},
		"a reader gets nothing new":    {Progress, "reader tail has done nothing", func(h *history.History) { h.Healed = 125 }},
		"a consumer is stuck":          {Progress, "consumer consumer has done nothing", func(h *history.History) { h.Acks[3].Outcome, h.Acks[4].Outcome = history.Unknown, history.Unknown }},
		"a client gives up":            {Progress, "p gave up: why", func(h *history.History) { h.Surrenders = []history.Surrender{{Client: "p", Reason: "why"}} }},
		"a send is never answered":     {Drained, "p has no answer to 1 sends", func(h *history.History) { h.Sends[3].Ended = 0 }},
		"a reader stops short":         {Drained, "tail never got t@1:10:0", func(h *history.History) { read(h, "tail", a, b, bAgain, u, c) }},
		"a subscription stops short":   {Drained, "s never got t@1:10:0", func(h *history.History) { undeliver(h, d, false) }},
		"too little is confirmed":      {enough, "1 sends were confirmed", func(h *history.History) { h.Sends[0].Outcome = history.Unknown }},
		"no ack is confirmed":          {enough, "no ack", func(h *history.History) { h.Acks[0].Outcome = history.Unknown }},
		"there is no final reading": {enough, "nobody read t", func(h *history.History) {
			read(h, "final1")
			read(h, "final2")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := good()
			bad.spoil(h)
			violations := Run(h, Standard(enough)...)
			if len(violations) != 1 || violations[0].Promise != bad.broken.Promise || !strings.Contains(violations[0].String(), bad.says) {
				t.Fatalf("got %v; want only %q, saying %q", violations, bad.broken.Promise, bad.says)
			}
		})
	}
}

func TestNoRepeatsTellsAStoredRepeatFromARedelivery(t *testing.T) {
	h := &history.History{}
	read(h, "tail", a, b, b)
	if violations := Run(h, NoRepeats); violations != nil {
		t.Fatal(violations)
	}
	read(h, "tail", a, b, bAgain)
	if violations := Run(h, NoRepeats); len(violations) != 1 {
		t.Fatal("b is stored twice, and it passed")
	}
}
