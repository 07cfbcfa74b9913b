package queue

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzParse(f *testing.F) {
	seed := Settings{
		Bindings: []Binding{Key("k"), Pattern("a.*.#"), All(Is("a&", "b="), Has("c")), Any(Has("d"))}, Unmatched: true, Forward: "f", DeadLetter: "d", MaxDeliveries: 3,
		Backoff: time.Second, MaxBackoff: time.Minute, AckDeadline: time.Second, TTL: time.Hour, MaxMessages: 5, MaxBytes: 1 << 20, Overflow: DropOldest,
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(seed.Properties())) {
		line := name + " " + seed.Properties()[name]
		f.Add(line)
		all = append(all, line)
	}
	f.Add(strings.Join(all, "\n"))
	f.Add("varve.bind.all a=%ff")
	f.Fuzz(func(t *testing.T, lines string) {
		properties := map[string]string{}
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, " ")
			properties[name] = value
		}
		var s *Settings
		if frugal.Check(t, len(lines), 0, func() { s, _ = Parse(properties) }); s == nil {
			return
		}
		if again, err := Parse(s.Properties()); err != nil || !maps.Equal(again.Properties(), s.Properties()) {
			t.Fatalf("%q is read back as %+v: %v", s.Properties(), again, err)
		}
		for _, b := range s.Bindings {
			if !utf8.ValidString(b.String()) {
				t.Fatalf("%q could not be shown in JSON or protobuf", b)
			}
		}
	})
}

func TestManyBindingsAreNotComparedInPairs(t *testing.T) {
	var s Settings
	var bindings []Binding
	for i := range maxBindings {
		var conditions []Condition
		for j := range maxConditions {
			conditions = append(conditions, Has(fmt.Sprint(i, "-", j)))
		}
		bindings = append(bindings, All(conditions...))
	}
	frugal.Check(t, maxBindings*maxConditions*6, 0, func() {
		s.Bind(append(bindings, bindings...)...)
		read, err := Parse(s.Properties())
		if err != nil {
			t.Fatal(err)
		}
		if read.Unbind(bindings[1:]...); len(s.Bindings) != maxBindings || len(read.Bindings) != 1 {
			t.Fatalf("%d were bound, and %d are left", len(s.Bindings), len(read.Bindings))
		}
	})
}
