package cli

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// value is a flag that checks itself, so that a bad one is reported with where it came from.
type value[T any] struct {
	target   *T
	typeName string
	parse    func(string) (T, error)
	format   func(T) string
}

func (v value[T]) Type() string   { return v.typeName }
func (v value[T]) String() string { return v.format(*v.target) }

func (v value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.target = parsed
	}
	return err
}

func sizeValue(target *int64, least units.Size) value[int64] {
	return value[int64]{target, "size", func(text string) (int64, error) {
		size, err := units.ParseSize(text)
		if err == nil && size < least {
			err = fmt.Errorf("%s is too small; the least is %v", text, least)
		}
		return int64(size), err
	}, func(bytes int64) string { return units.Size(bytes).String() }}
}

func durationValue(target *time.Duration, least time.Duration) value[time.Duration] {
	return value[time.Duration]{target, "duration", func(text string) (time.Duration, error) {
		d, err := units.ParseDuration(text)
		if err == nil && d < least {
			err = fmt.Errorf("%s is too short; the least is %v", text, least)
		}
		return d, err
	}, time.Duration.String}
}

// countValue is always decimal: a leading zero does not make it octal.
func countValue(target *int64, least int64) value[int64] {
	return value[int64]{target, "count", func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, 64)
		if err != nil || n < least {
			return 0, fmt.Errorf("%s is not a whole number of at least %d", names.Quote(text), least)
		}
		return n, nil
	}, func(n int64) string { return strconv.FormatInt(n, 10) }}
}

func levelValue(target *slog.Level) value[slog.Level] {
	return value[slog.Level]{target, "level", func(text string) (level slog.Level, err error) {
		if level.UnmarshalText([]byte(text)) != nil {
			return 0, fmt.Errorf("%s is not one of debug, info, warn and error", names.Quote(text))
		}
		return level, nil
	}, func(level slog.Level) string { return strings.ToLower(level.String()) }}
}

func textValue(target *string, typeName string, check func(string) error) value[string] {
	return value[string]{target, typeName, func(text string) (string, error) { return text, check(text) }, func(text string) string { return text }}
}

// eachValue is for a flag that may be repeated.
func eachValue(typeName string, take func(string) error) value[string] {
	return value[string]{new(""), typeName, func(text string) (string, error) { return "", take(text) }, func(string) string { return "" }}
}

func isUTF8(text string) error {
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not UTF-8", names.Quote(text))
	}
	return nil
}

func countUpTo(target *int64, least, most int64) value[int64] {
	v := countValue(target, least)
	parse := v.parse
	v.parse = func(text string) (int64, error) {
		n, err := parse(text)
		if err == nil && n > most {
			err = fmt.Errorf("%s is too many; the most is %d", text, most)
		}
		return n, err
	}
	return v
}

// choice is a flag that takes one of some words.
type choice[T comparable] struct {
	value[T]
	words []string
}

func (c choice[T]) choices() []string { return slices.Clone(c.words) }

// choiceValue takes Key_Shared for key-shared too.
func choiceValue[T comparable](target *T, typeName string, choices map[string]T) choice[T] {
	words := slices.Sorted(maps.Keys(choices))
	return choice[T]{value[T]{target, typeName, func(text string) (T, error) {
		chosen, known := choices[strings.ToLower(strings.ReplaceAll(text, "_", "-"))]
		if !known {
			return chosen, fmt.Errorf("%s is not one of %s", names.Quote(text), listed(words))
		}
		return chosen, nil
	}, func(chosen T) string { return nameOfChoice(choices, chosen) }}, words}
}

func wordValue(target *string, typeName string, words ...string) choice[string] {
	choices := map[string]string{}
	for _, word := range words {
		choices[word] = word
	}
	return choiceValue(target, typeName, choices)
}

func nameOfChoice[T comparable](choices map[string]T, chosen T) string {
	for name, choice := range choices {
		if choice == chosen {
			return name
		}
	}
	return ""
}

func propertyValue(into map[string]string) value[string] {
	return eachValue("name=value", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if into[name] = value; !found || name == "" {
			return fmt.Errorf("%s is not name=value", names.Quote(text))
		}
		return isUTF8(text)
	})
}
