package main

import "testing"

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		output        string
		exitedCleanly bool
		want          outcome
	}{
		{"--- PASS: TestA (0.10s)\nPASS\n", true, passed},
		{"--- PASS: TestA (0.10s)\npanic: in a goroutine that it left\n", false, failed},
		{"--- SKIP: TestA (0.00s)\nPASS\n", true, skipped},
		{"--- PASS: TestA (0.10s)\n    --- SKIP: TestA/part (0.00s)\n", true, passed},
		{"--- FAIL: TestA (0.10s)\n    --- PASS: TestA/part (0.00s)\n", false, failed},
		{"testing: warning: no tests to run\nPASS\n", true, failed},
	} {
		if got := judge("TestA", c.exitedCleanly, []byte(c.output)).Outcome; got != c.want {
			t.Errorf("%q: got %s, want %s", c.output, got, c.want)
		}
	}
}
