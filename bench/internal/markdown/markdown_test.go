package markdown

import (
	"math"
	"testing"
)

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{0.0516: "0.052", 1.154: "1.15", 99.97: "100", 3712: "3.71k", 999_600: "1.00M", 1.31e9: "1.31G", math.NaN(): "n/a"} {
		if got := Number(value); got != want {
			t.Errorf("%v is written %q, want %q", value, got, want)
		}
	}
}
