package ownership

import (
	"cmp"
	"slices"
)

// Load is in bytes a second, in and out, with an allowance for each message and each topic.
const (
	// topicLoad makes idle topics spread too, once there are many.
	topicLoad = 1 << 10
	// leastImbalance is not worth any client's reconnection.
	leastImbalance = 256 << 10
)

// loadedBundle is one of this broker's, with its loaded topics in order of hash.
type loadedBundle struct {
	bundle
	topics []loadedTopic
	load   int64
	// splittable is false once its namespace has all the bundles that it may.
	splittable bool
}

type loadedTopic struct {
	hash uint64
	load int64
}

// taker is a broker that bundles may be given to.
type taker struct {
	id   string
	load int64
	// unproven means that no client is known to have reached it, so it is tried with one bundle.
	unproven bool
}

// move gives away a bundle, or one end of it.
type move struct {
	from bundle
	part Range
	load int64
	to   string
}

// planMoves is what a broker should give away. It does no I/O.
//
// It starts only when the broker has a quarter more than another, and no move takes more
// than two thirds of the difference between the two. So each leaves them closer than they
// were, none is worth undoing, and under steady load the moves end.
func planMoves(own []loadedBundle, takers []taker) (moves []move) {
	own, takers = slices.Clone(own), slices.Clone(takers)
	var self, total int64
	for _, b := range own {
		self += b.load
	}
	for _, t := range takers {
		total += t.load
	}
	mean := (total + self) / int64(len(takers)+1)

	for tolerated := self / 4; len(takers) > 0; tolerated = self / 10 {
		slices.SortFunc(takers, func(a, b taker) int { return cmp.Or(cmp.Compare(a.load, b.load), cmp.Compare(a.id, b.id)) })
		to := &takers[0]
		gap := self - to.load
		if gap <= max(tolerated, leastImbalance) {
			break
		}
		next, found := chooseMove(own, min(gap/2, max(mean-to.load, gap/4)), gap*2/3, self/20)
		if !found {
			break
		}
		next.to = to.id
		moves = append(moves, next)
		own = slices.DeleteFunc(own, func(b loadedBundle) bool { return b.Range == next.from.Range })
		if self, to.load = self-next.load, to.load+next.load; to.unproven {
			takers = takers[1:]
		}
	}
	return moves
}

// chooseMove finds what is nearest to the wanted load, and no more than most. It splits a
// bundle only if the whole ones that fit fall well short, and bothers with nothing under least.
func chooseMove(own []loadedBundle, wanted, most, least int64) (best move, found bool) {
	consider := func(b loadedBundle, part Range, load int64) {
		if distance := func(load int64) int64 { return max(load-wanted, wanted-load) }; !found || distance(load) < distance(best.load) {
			best, found = move{from: b.bundle, part: part, load: load}, true
		}
	}
	var fitting int64
	for _, b := range own {
		if 0 < b.load && b.load <= most {
			consider(b, b.Range, b.load)
			fitting += b.load
		}
	}
	if found = found && fitting >= least; fitting >= wanted/2 {
		return best, found
	}
	for _, b := range own {
		if b.load <= most || !b.splittable {
			continue
		}
		var below int64
		for i, topic := range b.topics[:len(b.topics)-1] {
			following := b.topics[i+1].hash
			if below += topic.load; following == topic.hash {
				continue
			}
			cut := (topic.hash + following + 1) / 2
			if least <= below && below <= most {
				consider(b, Range{b.namespace, b.start, cut}, below)
			}
			if above := b.load - below; least <= above && above <= most {
				consider(b, Range{b.namespace, cut, b.end}, above)
			}
		}
	}
	return best, found
}

// records is what a move leaves in etcd. The first is under the name of the bundle that was.
func (m move) records() []bundle {
	given, kept := bundle{Range: m.part, broker: m.to}, m.from
	switch {
	case m.part == m.from.Range:
		return []bundle{given}
	case m.part.start == m.from.start:
		kept.start = m.part.end
		return []bundle{given, kept}
	}
	kept.end = m.part.start
	return []bundle{kept, given}
}
