package ownership

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

const testRound = time.Second

// traffic gives each of a broker's topics a megabyte a second, from some time on.
type traffic struct {
	Topics
	topics []names.Topic
	from   time.Time
}

func (*traffic) Served() bool                { return true }
func (*traffic) IsStill() bool               { return false }
func (*traffic) AwaitArrivals(Range, func()) {}

func (w *traffic) TakeWork() map[names.Topic]int64 {
	work, busy := map[names.Topic]int64{}, max(time.Since(w.from), 0)
	w.from = w.from.Add(busy)
	for _, topic := range w.topics {
		work[topic] = busy.Microseconds()
	}
	return work
}

// movesWithin runs two brokers with so many topics, whose rounds are apart by an offset, and whose traffic begins after a pause.
func movesWithin(t *testing.T, rounds int, topics [2]int, lease, offset, pause time.Duration) (moved bool) {
	synctest.Test(t, func(t *testing.T) {
		l, sure := loop.NewSerial(t.Context()), time.Now().Add(time.Hour)
		var members [2]*Member
		for i := range members {
			work := &traffic{from: time.Now().Add(pause)}
			m := &Member{loop: l, id: fmt.Sprint(i), metrics: newMetrics(nil), bundles: newBundleMap(), handovers: map[string]*handover{}, renewed: sure, joinedAt: 1, brokersAt: 1, bundlesAt: 1}
			m.peers = map[string]*peer{fmt.Sprint(1 - i): {id: fmt.Sprint(1 - i), record: &metapb.Broker{}}}
			m.config = MemberConfig{
				Topics: work, LeaseTTL: lease, BalanceEvery: testRound, Logger: slog.New(slog.DiscardHandler), Random: func() uint64 { return uint64(i) * uint64(offset) },
				Heartbeat: func(_ string, done func(Report, error)) { done(members[1-i].Report(), nil) },
			}
			for n := range topics[i] {
				work.topics = append(work.topics, names.Topic{Tenant: "t", Namespace: fmt.Sprint(n), Local: "x"})
				m.learn(bundle{FirstBundle(work.topics[n]), m.id, 1})
			}
			m.sureUntil.Store(&sure)
			members[i] = m
		}
		l.Post(members[0].startMeasuring)
		l.Post(members[1].startMeasuring)
		time.Sleep(time.Duration(rounds) * testRound)
		moved, _ = loop.Await(t.Context(), l, func(done func(bool, error)) { done(members[0].isHandingOver() || members[1].isHandingOver(), nil) })
	})
	return moved
}

func TestAPauseThatEveryBrokerHasMovesNothing(t *testing.T) {
	for _, lease := range []time.Duration{testRound, 10 * testRound} {
		for offset := testRound / 20; offset < testRound; offset += testRound / 10 {
			for pause := time.Duration(0); pause < 3*testRound; pause += testRound / 7 {
				if movesWithin(t, 10, [2]int{4, 4}, lease, offset, pause) {
					t.Fatalf("a bundle moves between equals, with a lease of %v, rounds %v apart and a pause of %v", lease, offset, pause)
				}
			}
			if movesWithin(t, 2, [2]int{6, 2}, lease, offset, 0) || !movesWithin(t, 6, [2]int{6, 2}, lease, offset, 0) {
				t.Fatalf("a real imbalance is not mended in three to six rounds, with a lease of %v and rounds %v apart", lease, offset)
			}
		}
	}
}
