package route

import (
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// matchesByTable is the textbook's way, which takes time for each pair of words.
func matchesByTable(pattern, key []string) bool {
	reached := make([]bool, len(key)+1)
	reached[0] = true
	for _, word := range pattern {
		next := make([]bool, len(key)+1)
		for i := range next {
			if word == "#" {
				next[i] = reached[i] || i > 0 && next[i-1]
			} else {
				next[i] = i > 0 && reached[i-1] && (word == "*" || word == key[i-1])
			}
		}
		reached = next
	}
	return reached[len(key)]
}

// headed has one property.
type headed struct {
	keyed
	name, value string
}

func (h headed) Property(name string) ([]byte, bool) { return []byte(h.value), name == h.name }

func FuzzMatch(f *testing.F) {
	f.Add("a.*.#", "a.#.c", "a.b.c", "tier=gold&region", "tier", "gold")
	f.Add("", "#.#", "", "tier", "tier", "")
	f.Fuzz(func(t *testing.T, first, second, key, conditions, name, value string) {
		var table Table
		var got, want []int
		bindings := []queue.Binding{queue.Pattern(first), queue.Pattern(second), queue.Key(first)}
		for _, kind := range []queue.BindingKind{queue.ByAll, queue.ByAny} {
			b, _ := queue.ParseBinding(kind, conditions)
			bindings = append(bindings, b)
		}
		bindings = slices.DeleteFunc(bindings, func(b queue.Binding) bool { return b.Check() != nil })
		frugal.Check(t, len(first)+len(second)+len(key)+len(conditions)+len(value), 0, func() {
			for i, b := range bindings {
				table.Add(i, b)
			}
			got = Match(&table, nil, headed{keyed(key), name, value})
		})
		words := wordsOf(key)
		if len(words) > 2*edgeWords {
			words = slices.Concat(words[:edgeWords], []string{"."}, words[len(words)-edgeWords:])
		}
		for i, b := range bindings {
			met := 0
			for _, c := range b.Conditions {
				if c == queue.Has(name) || c == queue.Is(name, value) {
					met++
				}
			}
			if b.Kind == queue.ByKey && b.Key == key || b.Kind == queue.ByPattern && matchesByTable(wordsOf(b.Key), words) ||
				b.Kind == queue.ByAll && met == len(b.Conditions) || b.Kind == queue.ByAny && met > 0 {
				want = append(want, i)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("of %v it matches %v; want %v", bindings, got, want)
		}
	})
}

func TestALongKeyTakesBoundedSteps(t *testing.T) {
	var table Table
	for i, pattern := range []string{"first.#", "#.last", "first.#.a.#.last", "#.middle.#", "#.other"} {
		table.Add(i, queue.Pattern(pattern))
	}
	for filler, want := range map[int][]int{edgeWords - 2: {0, 1, 2, 3}, edgeWords - 1: {0, 1, 2}, 100_000: {0, 1, 2}} {
		before, half := table.step, strings.Repeat("a.", filler)
		got := slices.Sorted(slices.Values(Match(&table, nil, keyed("first."+half+"middle."+half+"last"))))
		if steps := table.step - before; !slices.Equal(got, want) || steps > 2*edgeWords+2 {
			t.Errorf("a key of %d words matches %v in %d steps; want %v", 2*filler+3, got, steps, want)
		}
	}
}
