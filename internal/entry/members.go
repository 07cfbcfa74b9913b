package entry

import (
	"iter"
	"math/bits"
	"slices"
)

// Members is a set of a batch's messages, one bit each, lowest first. Only Add changes its
// receiver, and no result ends in a word of zeroes.
type Members []uint64

// AllMembers is every one of so many.
func AllMembers(count uint32) Members {
	all := make(Members, (count+63)/64)
	for i := range all {
		all[i] = ^uint64(0)
	}
	if count%64 != 0 {
		all[len(all)-1] = 1<<(count%64) - 1
	}
	return all
}

// OneMember is a set of one.
func OneMember(i int) (one Members) {
	one.Add(i)
	return one
}

// All yields its members in order.
func (m Members) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for at, word := range m {
			for ; word != 0; word &= word - 1 {
				if !yield(64*at + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// First is its lowest member, or zero.
func (m Members) First() int {
	for i := range m.All() {
		return i
	}
	return 0
}

// Gather numbers its members by their places in a set that has them all, and Scatter undoes that.
func (m Members) Gather(among Members) (places Members) {
	place := 0
	for i := range among.All() {
		if m.Has(i) {
			places.Add(place)
		}
		place++
	}
	return places
}

// Scatter leaves out places that the set does not have.
func (m Members) Scatter(among Members) (members Members) {
	place := 0
	for i := range among.All() {
		if m.Has(place) {
			members.Add(i)
		}
		place++
	}
	return members
}

// Has reports whether a member is in the set.
func (m Members) Has(i int) bool { return i/64 < len(m) && m[i/64]&(1<<(i%64)) != 0 }

// Add puts a member in.
func (m *Members) Add(i int) {
	for len(*m) <= i/64 {
		*m = append(*m, 0)
	}
	(*m)[i/64] |= 1 << (i % 64)
}

// Count is how many it has.
func (m Members) Count() (count int) {
	for _, word := range m {
		count += bits.OnesCount64(word)
	}
	return count
}

// End follows its highest member.
func (m Members) End() int {
	if m = m.trimmed(); len(m) == 0 {
		return 0
	}
	return 64*(len(m)-1) + bits.Len64(m[len(m)-1])
}

// With is the union.
func (m Members) With(other Members) Members {
	if len(m) < len(other) {
		m, other = other, m
	}
	union := slices.Clone(m)
	for i, word := range other {
		union[i] |= word
	}
	return union.trimmed()
}

// Without is the difference.
func (m Members) Without(other Members) Members {
	left := slices.Clone(m)
	for i := range min(len(m), len(other)) {
		left[i] &^= other[i]
	}
	return left.trimmed()
}

// Within is the intersection.
func (m Members) Within(other Members) Members { return m.Without(m.Without(other)) }

func (m Members) trimmed() Members {
	for len(m) > 0 && m[len(m)-1] == 0 {
		m = m[:len(m)-1]
	}
	return m
}
