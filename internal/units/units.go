// Package units reads and writes sizes and durations as people write them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes.
type Size int64

// Binary sizes.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)$`)
	sizeUnits   = map[string]Size{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB,
		"ki": KiB, "mi": MiB, "gi": GiB, "ti": TiB,
	}
)

// ParseSize reads sizes such as 512MiB, 1.5 GB and 4096.
func ParseSize(text string) (Size, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(text), " ")))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write it like 512MiB or 2GB", text)
	}
	unit, known := sizeUnits[match[2]]
	if !known {
		return 0, fmt.Errorf("%q has no clear unit; use B, KiB, MiB, GiB or TiB, or KB, MB, GB or TB for powers of 1000", text)
	}
	if unit == 1 && strings.Contains(match[1], ".") {
		return 0, fmt.Errorf("%q is not a whole number of bytes", text)
	}
	// The parts are taken by themselves, since a float lacks the digits for a large size.
	wholeText, fractionText, _ := strings.Cut(match[1], ".")
	whole, err := strconv.ParseInt(wholeText, 10, 64)
	fraction, _ := strconv.ParseFloat("0."+fractionText, 64) // It is only digits.
	rest := Size(math.Round(fraction * float64(unit)))
	if err != nil || Size(whole) > (math.MaxInt64-rest)/unit {
		return 0, fmt.Errorf("%q is too large", text)
	} else if whole == 0 && rest == 0 && fraction > 0 {
		return 0, fmt.Errorf("%q is less than a byte", text)
	}
	return Size(whole)*unit + rest, nil
}

// String uses the largest binary unit that divides the size.
func (s Size) String() string {
	for _, u := range []struct {
		size Size
		name string
	}{{TiB, "TiB"}, {GiB, "GiB"}, {MiB, "MiB"}, {KiB, "KiB"}} {
		if s != 0 && s%u.size == 0 {
			return fmt.Sprintf("%d%s", s/u.size, u.name)
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}

var (
	daysPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)d`)
	// Joining 1 30m would make it 130m.
	splitNumber = regexp.MustCompile(`[\d.] [\d.]`)
)

// ParseDuration reads durations such as 90s, 1h30m and 7d.
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.Join(strings.Fields(text), "")
	if match := daysPattern.FindStringSubmatch(compact); match != nil {
		days, _ := strconv.ParseFloat(match[1], 64) // Too many digits give +Inf, which is refused below.
		compact = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + compact[len(match[0]):]
	}
	d, err := time.ParseDuration(compact)
	if err != nil || d < 0 || splitNumber.MatchString(strings.Join(strings.Fields(text), " ")) {
		return 0, fmt.Errorf("%.100q is not a duration; write it like 90s, 15m or 7d", text)
	}
	return d, nil
}

// FormatDuration writes what ParseDuration reads, with whole days as such and no unit that is zero at its end.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	text := d.String()
	switch {
	case d == 0:
		return "0"
	case d%day == 0:
		return fmt.Sprintf("%dd", int64(d/day))
	case d%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	}
	return text
}
