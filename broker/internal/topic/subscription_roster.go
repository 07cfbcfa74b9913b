package topic

import (
	"slices"
	"strings"
)

// roster is a topic's subscriptions in the order of their names, so that a simulated run replays.
// A change makes a new slice, and so may come while another is being gone through.
type roster []*subscription

func (r roster) find(name string) (int, bool) {
	return slices.BinarySearchFunc(r, name, func(s *subscription, name string) int { return strings.Compare(s.name, name) })
}

func (r roster) named(name string) *subscription {
	if i, found := r.find(name); found {
		return r[i]
	}
	return nil
}

func (r *roster) add(s *subscription) {
	if i, found := r.find(s.name); !found {
		*r, s.listed = slices.Concat((*r)[:i], roster{s}, (*r)[i:]), true
	}
}

func (r *roster) remove(name string) {
	if i, found := r.find(name); found {
		(*r)[i].listed = false
		*r = slices.Concat((*r)[:i], (*r)[i+1:])
	}
}

// all leaves out those that are removed before it comes to them.
func (r roster) all(yield func(*subscription) bool) {
	for _, s := range r {
		if s.listed && !yield(s) {
			return
		}
	}
}
