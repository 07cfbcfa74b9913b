package main

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestCompare(t *testing.T) {
	all := []test{{Name: "p.TestListed"}, {Name: "p.TestOther"}}
	known := knownFailures{"p.TestListed": "schemas"}
	for _, c := range []struct {
		about, name string
		result      result
		want        string
	}{
		{"a known failure", "p.TestListed", result{Outcome: failed}, ""},
		{"a pass, with the listed test not run", "p.TestOther", result{Outcome: passed}, ""},
		{"a skip", "p.TestOther", result{Outcome: skipped}, ""},
		{"a failure with no broker involved", "p.TestOther", result{Outcome: failed, SelfContained: true}, ""},
		{"a new failure", "p.TestOther", result{Outcome: failed}, "new failure: p.TestOther"},
		{"a listed pass", "p.TestListed", result{Outcome: passed}, "stale entry: p.TestListed passed"},
		{"a listed skip", "p.TestListed", result{Outcome: skipped}, "stale entry: p.TestListed skipped"},
		{"a listed test that dials nothing", "p.TestListed", result{Outcome: failed, SelfContained: true}, "stale entry: p.TestListed needs no broker"},
		{"a crash behind a known failure", "p.TestListed", result{Outcome: failed, ServerDied: true}, "the server died in p.TestListed"},
	} {
		if got := strings.Join(compare(known, all, map[string]result{c.name: c.result}), "\n"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.about, got, c.want)
		}
	}
}

func TestAnEntryForNoTestIsStaleInAnySubset(t *testing.T) {
	got := compare(knownFailures{"p.TestGone": "TLS"}, []test{{Name: "p.TestOther"}}, nil)
	if want := []string{"stale entry: p.TestGone does not exist"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParseKnownFailures(t *testing.T) {
	got, err := parseKnownFailures("# A comment.\n\np.TestA   admin routes: GET /clusters\np.TestB\tTLS\n")
	if want := (knownFailures{"p.TestA": "admin routes: GET /clusters", "p.TestB": "TLS"}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	for text, want := range map[string]string{
		"\np.TestA \n":             "line 2: p.TestA has no reason",
		"p.TestA TLS\np.TestA TLS": "line 2: p.TestA is listed twice",
	} {
		if _, err := parseKnownFailures(text); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
