package units

import (
	"fmt"
	"strings"
)

// Counted is a number with its noun, which takes a regular plural.
func Counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, found := strings.CutSuffix(noun, "y"); found {
		noun = stem + "ie"
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Roughly is a size for people, to a tenth of its unit.
func Roughly(bytes float64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%.0f B", bytes)
	}
	prefixes := "KMGTPE"
	for bytes /= 1024; bytes >= 1024 && len(prefixes) > 1; bytes /= 1024 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %ciB", bytes, prefixes[0])
}
