package units

import (
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"4096": 4096, "512MiB": 512 * MiB, "1 GiB": GiB, "1GB": 1e9, "1.5kib": 1536, " 2Gi ": 2 * GiB, "010B": 10, "9007199254740993": 1<<53 + 1,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
		if again, err := ParseSize(want.String()); again != want || err != nil {
			t.Errorf("%d prints as %q, which reads as %d, %v", want, want, again, err)
		}
	}
	for _, text := range []string{"", "-1", "1M", "1,5GB", "1.024", "1e6", "99999999TiB", "MiB", "0.0001KB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d; want an error", text, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "7d": 7 * 24 * time.Hour, "1d 12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "15 m": 15 * time.Minute,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "30", "-1s", "d", "9999999999d", "1 week", "1 30m", "1. 5h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v; want an error", text, got)
		}
	}
}

func TestAge(t *testing.T) {
	for d, want := range map[time.Duration]string{0: "0s", 61500 * time.Millisecond: "1m1s", 125 * time.Minute: "2h5m", 50 * time.Hour: "2d2h"} {
		if got := Age(d); got != want {
			t.Errorf("Age(%v) = %s; want %s", d, got, want)
		}
	}
}
