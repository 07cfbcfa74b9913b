// Package route finds the subscriptions whose bindings match a message. Keys and
// patterns cost about the same however many subscriptions there are.
package route

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/varve-io/varve/client/queue"
)

// edgeWords is the most words that a pattern has, and more than its bytes. Patterns see so many at each end of a key, and
// whatever lies between as one word that none of them names. A key of a million words would otherwise hold up its topic for minutes.
const edgeWords = 256

// Message is what bindings look at.
type Message interface {
	Key() []byte
	Property(name string) (value []byte, found bool)
}

// Table is the bindings of a topic's subscriptions, which it knows by number. The zero value is empty. It is for one goroutine.
type Table struct {
	keys        map[string][]int
	patterns    node
	conditional []conditional

	// step tells the nodes that have been reached by the present word.
	step       uint64
	now, after []*node
}

// node is the patterns that begin with the same words.
type node struct {
	words      map[string]*node
	star, hash *node
	// isHash means that it takes further words itself.
	isHash  bool
	matches []int
	reached uint64
}

type conditional struct {
	queue.Binding
	subscription int
}

// Add takes a binding that has been checked.
func (t *Table) Add(subscription int, b queue.Binding) {
	switch b.Kind {
	case queue.ByKey:
		if t.keys == nil {
			t.keys = map[string][]int{}
		}
		t.keys[b.Key] = append(t.keys[b.Key], subscription)
	case queue.ByPattern:
		at := &t.patterns
		// The empty key has no words, and every other has one more than it has dots.
		for word := range strings.SplitSeq(b.Key, ".") {
			if b.Key != "" {
				at = at.child(word)
			}
		}
		at.matches = append(at.matches, subscription)
	default:
		t.conditional = append(t.conditional, conditional{b, subscription})
	}
}

func (n *node) child(word string) *node {
	switch word {
	case "*":
		n.star = cmp.Or(n.star, &node{})
		return n.star
	case "#":
		n.hash = cmp.Or(n.hash, &node{isHash: true})
		return n.hash
	}
	if n.words == nil {
		n.words = map[string]*node{}
	}
	if n.words[word] == nil {
		n.words[word] = &node{}
	}
	return n.words[word]
}

// Match appends the subscriptions that a message matches, each once for every such binding.
func Match[M Message](t *Table, into []int, m M) []int {
	key := m.Key()
	into = append(into, t.keys[string(key)]...)
	for _, n := range t.follow(key) {
		into = append(into, n.matches...)
	}
	for _, c := range t.conditional {
		wanted := c.Kind == queue.ByAny
		if slices.ContainsFunc(c.Conditions, func(c queue.Condition) bool { return Meets(m, c) == wanted }) == wanted {
			into = append(into, c.subscription)
		}
	}
	return into
}

// Meets reports whether a message meets a condition.
func Meets[M Message](m M, c queue.Condition) bool {
	value, found := m.Property(c.Name)
	return found && (c.AnyValue || string(value) == c.Value)
}

// follow goes down every path at once, so no pattern makes it backtrack.
func (t *Table) follow(key []byte) []*node {
	t.step++
	t.now = t.reach(t.now[:0], &t.patterns)
	for words, more := 1, len(key) > 0; more && len(t.now) > 0; words++ {
		var word []byte
		word, key, more = bytes.Cut(key, []byte{'.'})
		if t.take(word, len(word) < edgeWords); words == edgeWords {
			if last := lastWords(key); len(last) < len(key) {
				t.take(nil, false)
				key = last
			}
		}
	}
	return t.now
}

// take goes on by one word. Unless it is literal, only * and # match it.
func (t *Table) take(word []byte, literal bool) {
	t.step++
	after := t.after[:0]
	for _, n := range t.now {
		if literal {
			after = t.reach(after, n.words[string(word)])
		}
		if after = t.reach(after, n.star); n.isHash {
			after = t.reach(after, n)
		}
	}
	t.now, t.after = after, t.now
}

// lastWords is the last edgeWords of a key, or all of it.
func lastWords(key []byte) []byte {
	dot := len(key)
	for range edgeWords {
		if dot = bytes.LastIndexByte(key[:dot], '.'); dot < 0 {
			return key
		}
	}
	return key[dot+1:]
}

// reach also takes the nodes that follow by a # of no words.
func (t *Table) reach(nodes []*node, n *node) []*node {
	for ; n != nil && n.reached != t.step; n = n.hash {
		n.reached, nodes = t.step, append(nodes, n)
	}
	return nodes
}
