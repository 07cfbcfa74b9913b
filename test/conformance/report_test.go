package main

import "testing"

func TestReportCountsOnlyTestsThatNeedABroker(t *testing.T) {
	got := report(map[string]result{
		"p.TestA": {Outcome: passed},
		"p.TestB": {Outcome: failed},
		"p.TestC": {Outcome: failed},
		"p.TestD": {Outcome: failed},
		"p.TestE": {Outcome: skipped, Note: "it skips itself"},
		"p.TestF": {Outcome: passed, SelfContained: true},
		"p.TestG": {Outcome: failed, SelfContained: true},
	}, knownFailures{"p.TestB": "schemas: Avro", "p.TestC": "schemas"}, []string{"new failure: p.TestD"}, "logs")
	const want = `
of 5 tests that need a broker:
    1 passed
    3 failed
          1 not on the list
          2 schemas
    1 skipped
          1 it skips itself
2 more never dialled a broker, and are not counted
of those, these failed by themselves: p.TestG
each failure's test.log and server.log are under logs
new failure: p.TestD`
	if got != want {
		t.Errorf("got:%s\nwant:%s", got, want)
	}
}
