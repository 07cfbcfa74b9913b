package units

import (
	"math"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzSize(f *testing.F) {
	for _, text := range []string{(512 * MiB).String(), Size(1<<53 + 1).String(), Size(math.MaxInt64).String(), "1.5 GB", "2Gi", "0.0001KB", "8388608TiB"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size Size
		var err error
		if frugal.Check(t, len(text), 0, func() { size, err = ParseSize(text) }); err != nil {
			return
		}
		if again, err := ParseSize(size.String()); size < 0 || again != size || err != nil {
			t.Errorf("%q is %v, which reads as %v, %v", text, size, again, err)
		}
	})
}

func FuzzDuration(f *testing.F) {
	for _, d := range []time.Duration{0, 1, 90 * time.Second, 10 * time.Minute, 70 * time.Minute, 10 * time.Hour, 7 * 24 * time.Hour, math.MaxInt64} {
		f.Add(FormatDuration(d))
	}
	f.Add("1.5d 12 h")
	f.Fuzz(func(t *testing.T, text string) {
		var d time.Duration
		var err error
		if frugal.Check(t, len(text), 0, func() { d, err = ParseDuration(text) }); err != nil {
			return
		}
		if again, err := ParseDuration(FormatDuration(d)); d < 0 || again != d || err != nil {
			t.Errorf("%q is %s, which reads as %v, %v", text, FormatDuration(d), again, err)
		}
	})
}
