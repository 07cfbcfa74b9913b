package main

import (
	"testing"
	"time"
)

func TestSleepTakesSecondsOrAUnit(t *testing.T) {
	for text, want := range map[string]time.Duration{"2": 2 * time.Second, "0.5": time.Second / 2, "3s": 3 * time.Second, "5m": 5 * time.Minute, "1h": time.Hour} {
		if got, err := parseSleep(text); err != nil || got != want {
			t.Errorf("sleep %s waits %v, and the error is %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "soon", "1 2"} {
		if got, err := parseSleep(text); err == nil {
			t.Errorf("sleep %s waits %v; want an error", text, got)
		}
	}
}
