package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const mib = 1 << 20

// model is a cluster in which every planned move happens at once.
type model struct {
	bundles  bundleMap
	topics   []loadedTopic
	brokers  []string
	revision int64
}

func newModel(brokers int, topics ...loadedTopic) *model {
	m := &model{bundles: newBundleMap(), topics: topics}
	slices.SortFunc(m.topics, func(a, b loadedTopic) int { return cmp.Compare(a.hash, b.hash) })
	for i := range brokers {
		m.brokers = append(m.brokers, fmt.Sprint(i))
	}
	for _, topic := range topics {
		m.store(bundle{Range: place{"ns", topic.hash}.firstBundle(), broker: "0"})
	}
	return m
}

func (m *model) store(records ...bundle) {
	m.revision++
	for _, b := range records {
		b.revision = m.revision
		m.bundles.learn(b)
	}
}

func (m *model) of(broker string) (own []loadedBundle, load int64) {
	for _, b := range m.bundles.all() {
		loaded := loadedBundle{bundle: b, splittable: m.bundles.splitsLeft("ns") > 0}
		for _, topic := range m.topics {
			if m.bundles.at(place{"ns", topic.hash}) == b {
				loaded.topics, loaded.load = append(loaded.topics, topic), loaded.load+topic.load
			}
		}
		if b.broker == broker && len(loaded.topics) > 0 {
			own, load = append(own, loaded), load+loaded.load
		}
	}
	return own, load
}

// round lets each broker act, seeing each load through noise.
func (m *model) round(noise func(int64) int64) (moves int) {
	for _, broker := range m.brokers {
		var takers []taker
		for _, other := range m.brokers {
			if _, load := m.of(other); other != broker {
				takers = append(takers, taker{id: other, load: noise(load)})
			}
		}
		own, _ := m.of(broker)
		for _, next := range planMoves(own, takers) {
			m.store(next.records()...)
			moves++
		}
	}
	return moves
}

func exact(load int64) int64 { return load }

func TestSteadyLoadSettlesAndSpreads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var topics []loadedTopic
		var largest int64
		for _, hash := range rapid.SliceOfNDistinct(rapid.Uint64Range(0, hashes-1), 1, 40, rapid.ID).Draw(t, "hashes") {
			topics = append(topics, loadedTopic{hash, rapid.Int64Range(topicLoad, 100*mib).Draw(t, "load")})
			largest = max(largest, topics[len(topics)-1].load)
		}
		m := newModel(rapid.IntRange(2, 5).Draw(t, "brokers"), topics...)
		for rounds := 0; m.round(exact) > 0; rounds++ {
			if rounds > 30 {
				t.Fatal("the moves do not end")
			}
		}
		var loads []int64
		for _, broker := range m.brokers {
			_, load := m.of(broker)
			loads = append(loads, load)
		}
		if most := slices.Max(loads); most-slices.Min(loads) > max(most/4, leastImbalance, 2*largest) {
			t.Fatalf("the loads end as %v, with no topic over %d", loads, largest)
		}
	})
}

func TestNoiseMovesNothingOnceEven(t *testing.T) {
	var topics []loadedTopic
	for i := range uint64(100) {
		topics = append(topics, loadedTopic{i * hashes / 100, mib})
	}
	m := newModel(3, topics...)
	if moves := m.round(exact) + m.round(exact); moves < 10 || moves > 12 {
		t.Fatalf("spreading 16 bundles over 3 brokers took %d moves", moves)
	}
	if moves := m.round(func(load int64) int64 { return load * 93 / 100 }); moves != 0 {
		t.Fatalf("%d more moves", moves)
	}
}

func TestHotBundleIsSplitWhereItsLoadDivides(t *testing.T) {
	m := newModel(2, loadedTopic{10, 3 * mib}, loadedTopic{20, mib}, loadedTopic{30, mib}, loadedTopic{40, mib})
	m.round(exact)
	got := fmt.Sprint(m.bundles.all()[0].Range, m.bundles.all()[1].Range)
	if _, given := m.of("1"); got != "ns/0x00000000_0x0000000f ns/0x0000000f_0x10000000" || given != 3*mib {
		t.Fatalf("the bundles are %s, and %d was given away", got, given)
	}
}

func TestWhatIsNotWorthAMove(t *testing.T) {
	for name, topics := range map[string][]loadedTopic{
		"one hot topic":              {{1, 100 * mib}},
		"idle ones beside a hot one": {{1, 100 * mib}, {2, topicLoad}, {hashes / 2, topicLoad}},
		"a light load":               {{1, leastImbalance / 2}, {hashes / 2, leastImbalance / 2}},
	} {
		if moves := newModel(2, topics...).round(exact); moves != 0 {
			t.Errorf("%s: %d moves", name, moves)
		}
	}
}

func TestUnprovenBrokerIsTriedWithOneBundle(t *testing.T) {
	var topics []loadedTopic
	for i := range uint64(firstBundles) {
		topics = append(topics, loadedTopic{i * hashes / firstBundles, mib})
	}
	own, _ := newModel(1, topics...).of("0")
	if moves := planMoves(own, []taker{{id: "new", unproven: true}}); len(moves) != 1 {
		t.Fatalf("%d moves", len(moves))
	}
}
