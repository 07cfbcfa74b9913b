package queue

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestSettingsSurviveBeingProperties(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("ab&=%+ .é")), 0, 5, -1)
	condition := rapid.Custom(func(t *rapid.T) Condition {
		name := "n" + text.Draw(t, "name")
		return rapid.SampledFrom([]Condition{Has(name), Is(name, text.Draw(t, "value"))}).Draw(t, "condition")
	})
	rapid.Check(t, func(t *rapid.T) {
		s := Settings{Unmatched: rapid.Bool().Draw(t, "unmatched"), TTL: time.Duration(rapid.IntRange(0, 1e9).Draw(t, "ttl")) * time.Millisecond}
		for range rapid.IntRange(0, 12).Draw(t, "bindings") {
			s.Bind(Key(text.Draw(t, "key")), Pattern(text.Draw(t, "pattern")), Any(rapid.SliceOfN(condition, 1, 4).Draw(t, "any")...), All(condition.Draw(t, "all")))
		}
		read, err := Parse(s.Properties())
		if err != nil || !maps.Equal(read.Properties(), s.Properties()) {
			t.Fatalf("%v gives %v, %v", s.Properties(), read, err)
		}
		for _, b := range read.Bindings {
			for _, c := range b.Conditions {
				if !slices.ContainsFunc(s.Bindings, func(b Binding) bool { return slices.Contains(b.Conditions, c) }) {
					t.Fatalf("%+v was never given", c)
				}
			}
		}
	})
}
