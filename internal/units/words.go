package units

import (
	"fmt"
	"strings"
	"time"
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

// Age is a duration for people, in its two largest units.
func Age(d time.Duration) string {
	seconds := int64(max(d, 0) / time.Second)
	switch {
	case seconds >= 24*60*60:
		return fmt.Sprintf("%dd%dh", seconds/(24*60*60), seconds/(60*60)%24)
	case seconds >= 60*60:
		return fmt.Sprintf("%dh%dm", seconds/(60*60), seconds/60%60)
	}
	return (time.Duration(seconds) * time.Second).String()
}
