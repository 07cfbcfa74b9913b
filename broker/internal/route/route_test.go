package route

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/client/queue"
)

type keyed string

func (k keyed) Key() []byte                  { return []byte(k) }
func (keyed) Property(string) ([]byte, bool) { return nil, false }

func wordsOf(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ".")
}

func backtracks(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return backtracks(pattern[1:], key) || len(key) > 0 && backtracks(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && backtracks(pattern[1:], key[1:])
}

func TestPatternsMatchAsEachWouldAlone(t *testing.T) {
	dotted := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", "*", "#"}), 0, 5), func(words []string) string { return strings.Join(words, ".") })
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		patterns := rapid.SliceOfN(dotted, 1, 20).Draw(t, "patterns")
		for i, pattern := range patterns {
			table.Add(i, queue.Pattern(pattern))
		}
		for _, key := range rapid.SliceOfN(dotted, 1, 20).Draw(t, "keys") {
			var want []int
			for i, pattern := range patterns {
				if backtracks(wordsOf(pattern), wordsOf(key)) {
					want = append(want, i)
				}
			}
			if got := slices.Sorted(slices.Values(Match(&table, nil, keyed(key)))); !slices.Equal(got, want) {
				t.Fatalf("%q matches %v; want %v", key, got, want)
			}
		}
	})
}

// Backtracking would not end.
func TestManyHashesTakeLinearTime(t *testing.T) {
	var table Table
	table.Add(0, queue.Pattern(strings.Repeat("#.a.", 60)+"b"))
	if got := Match(&table, nil, keyed(strings.Repeat("a.", 10_000)+"c")); len(got) > 0 {
		t.Fatal("it matches")
	}
}
