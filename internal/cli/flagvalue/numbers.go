package flagvalue

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// Size is a number of bytes.
func Size(target *int64, least units.Size) Value[int64] {
	return New(target, "size", func(text string) (int64, error) {
		size, err := units.ParseSize(text)
		return int64(size), err
	}, func(bytes int64) string { return units.Size(bytes).String() }).Checked(atLeast(int64(least), "small", least))
}

// SizeUpTo is a Size with a most.
func SizeUpTo(target *int64, least, most units.Size) Value[int64] {
	return Size(target, least).Checked(atMost(int64(most), "large", most))
}

// SizeOrZero is for a flag that 0 turns off.
func SizeOrZero(target *int64, least units.Size) Value[int64] {
	return Size(target, 0).Checked(unlessZero(atLeast(int64(least), "small", least)))
}

// Duration is never negative.
func Duration(target *time.Duration, least time.Duration) Value[time.Duration] {
	return New(target, "duration", units.ParseDuration, units.FormatDuration).Checked(atLeast(least, "short", least))
}

// DurationUpTo is a Duration with a most.
func DurationUpTo(target *time.Duration, least, most time.Duration) Value[time.Duration] {
	return Duration(target, least).Checked(atMost(most, "long", units.FormatDuration(most)))
}

// DurationOrZero is for a flag that 0 turns off.
func DurationOrZero(target *time.Duration, least time.Duration) Value[time.Duration] {
	return Duration(target, 0).Checked(unlessZero(atLeast(least, "short", least)))
}

// Count is always decimal: a leading zero does not make it octal.
func Count(target *int64, least int64) Value[int64] {
	return New(target, "count", func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, 64)
		if err != nil || n < least {
			return 0, fmt.Errorf("%s is not a whole number of at least %d", names.Quote(text), least)
		}
		return n, nil
	}, func(n int64) string { return strconv.FormatInt(n, 10) })
}

// CountUpTo is a Count with a most.
func CountUpTo(target *int64, least, most int64) Value[int64] {
	return Count(target, least).Checked(atMost(most, "many", most))
}

func atLeast[T ~int64](least T, too string, shown any) func(T) error {
	return func(n T) error {
		if n < least {
			return fmt.Errorf("is too %s; the least is %v", too, shown)
		}
		return nil
	}
}

func atMost[T ~int64](most T, too string, shown any) func(T) error {
	return func(n T) error {
		if n > most {
			return fmt.Errorf("is too %s; the most is %v", too, shown)
		}
		return nil
	}
}

func unlessZero[T ~int64](check func(T) error) func(T) error {
	return func(n T) error {
		if n == 0 {
			return nil
		}
		return check(n)
	}
}
