package pulsar

import (
	"regexp"
	"testing"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzPattern(f *testing.F) {
	for _, pattern := range []string{"persistent://public/default/.*", `a/b/(x|y){2,9}-\d+`, `\Qa/b/c`, `(?i)\pL{1,50}`, `(\pL{30}){30}`} {
		f.Add(pattern, "a/b/c")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		var pattern *regexp.Regexp
		var err error
		// A few bytes may repeat a part up to the limit, and name a class of Unicode.
		if frugal.Check(t, len(text), 4<<20+len(text)<<15, func() { pattern, err = compilePattern(text) }); err != nil {
			if refusal.KindOf(err) != refusal.Invalid {
				t.Fatalf("a client would try again after %v", err)
			}
		} else if found := pattern.FindStringIndex(name); found != nil && (found[0] != 0 || found[1] != len(name)) {
			t.Fatalf("%q matches only %v of %q", text, found, name)
		}
	})
}
