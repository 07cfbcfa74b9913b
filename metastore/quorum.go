package metastore

import (
	"cmp"
	"net"
	"slices"
)

// Label is how people know a member: by its name, or until it has one by its peer address.
func (m Member) Label() string { return cmp.Or(m.Name, m.PeerAddress(), m.ID) }

// PeerAddress is where the other members reach it.
func (m Member) PeerAddress() string { return addressOf(cmp.Or(m.PeerURLs...)) }

// Votes reports whether it counts towards a majority just now.
func (m Member) Votes() bool { return m.Answers && m.HasLeader && !m.Learner }

// Is reports whether node is the member's id, its name, one of its addresses or the host of one.
func (m Member) Is(node string) bool {
	if node = addressOf(node); node == "" {
		return false
	}
	return node == m.ID || node == m.Name || slices.ContainsFunc(slices.Concat(m.PeerURLs, m.ClientURLs, []string{m.dialled}), func(url string) bool {
		host, _, _ := net.SplitHostPort(addressOf(url))
		return node == addressOf(url) || node == host
	})
}

// Named is the members that a node is, as Member.Is has it.
func (h Health) Named(node string) []Member {
	return slices.DeleteFunc(slices.Clone(h.Members), func(m Member) bool { return !m.Is(node) })
}

// Votes counts the members that vote, leaving some out, and those that should.
func (h Health) Votes(without ...Member) (votes, voters int) {
	for _, m := range h.Members {
		if !m.Learner {
			voters++
		}
		if m.Votes() && !slices.ContainsFunc(without, func(other Member) bool { return other.ID == m.ID }) {
			votes++
		}
	}
	return votes, voters
}

// HasQuorum reports whether a majority is at work, leaving some out.
func (h Health) HasQuorum(without ...Member) bool {
	votes, voters := h.Votes(without...)
	return 2*votes > voters
}

// Fullest is the member that is nearest to its quota, or a zero one.
func (h Health) Fullest() (fullest Member) {
	for _, m := range h.Members {
		if m.Share() > fullest.Share() {
			fullest = m
		}
	}
	return fullest
}

// Share is how much of its quota it takes.
func (m Member) Share() float64 { return float64(m.Bytes) / float64(max(m.QuotaBytes, 1)) }
