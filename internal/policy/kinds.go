package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// kind is a type of value, bound to its field of Effective.
type kind struct {
	// Syntax says how to write a value.
	Syntax     string
	apply      func(text string, to *Effective) (canonical string, err error)
	fromPulsar func(body []byte) (text string, err error)
	toPulsar   func(text string) any
	echo       func(body []byte) string
}

// codec writes a T as text, and as a J in Pulsar's JSON.
type codec[T, J any] struct {
	syntax     string
	parse      func(string) (T, error)
	format     func(T) string
	fromPulsar func(J) (T, error)
	toPulsar   func(T) J
	// lossy means that different Js give the same T, as 0 and -1 do.
	lossy bool
}

func (c codec[T, J]) at(field func(*Effective) *T) kind {
	return kind{
		Syntax: c.syntax,
		apply: func(text string, to *Effective) (string, error) {
			value, err := c.parse(strings.TrimSpace(text))
			if err != nil {
				return "", err
			}
			*field(to) = value
			return c.format(value), nil
		},
		fromPulsar: func(body []byte) (string, error) {
			decoded, err := decode[J](body)
			if err != nil {
				return "", err
			}
			value, err := c.fromPulsar(decoded)
			return c.format(value), err
		},
		echo: func(body []byte) string {
			decoded, err := decode[J](body)
			if err != nil || !c.lossy {
				return ""
			}
			encoded, _ := json.Marshal(decoded) // It was just decoded.
			return string(encoded)
		},
		toPulsar: func(text string) any {
			value, _ := c.parse(text) // It was checked.
			return c.toPulsar(value)
		},
	}
}

// unused is for a policy that is only stored.
func (c codec[T, J]) unused() kind { return c.at(func(*Effective) *T { return new(T) }) }

// decode takes a scalar with or without quotes, as Pulsar does.
func decode[J any](body []byte) (value J, err error) {
	spellings := [][]byte{body}
	if text := ""; json.Unmarshal(body, &text) == nil {
		spellings = append(spellings, []byte(text))
	} else if quoted, _ := json.Marshal(string(body)); len(body) > 0 && !json.Valid(body) {
		spellings = append(spellings, quoted)
	}
	for _, spelling := range spellings {
		var decoded *J
		err := json.Unmarshal(spelling, &decoded)
		if err == nil && decoded != nil {
			return *decoded, nil
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return value, fmt.Errorf("%s cannot be this %s", wrong.Field, wrong.Value)
		}
	}
	example, _ := json.Marshal(new(J)) // It cannot fail.
	return value, fmt.Errorf("the body is not JSON of the form %s", example)
}

func isOff(text string) bool {
	return text == "none" || text == "off" || text == "0" || text == "false"
}

var switchKind = codec[bool, bool]{
	syntax: "on or off",
	parse: func(text string) (bool, error) {
		if on := text == "on" || text == "true"; on || isOff(text) {
			return on, nil
		}
		return false, fmt.Errorf("%s is neither", names.Quote(text))
	},
	format:     func(on bool) string { return map[bool]string{true: "on", false: "off"}[on] },
	fromPulsar: func(on bool) (bool, error) { return on, nil },
	toPulsar:   func(on bool) bool { return on },
}

var countKind = codec[int64, int64]{
	syntax: "a whole number, or none",
	parse: func(text string) (int64, error) {
		if isOff(text) {
			return 0, nil
		}
		count, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return 0, fmt.Errorf("%s is not a number from 0 to %d", names.Quote(text), math.MaxInt32)
		}
		return int64(count), nil
	},
	format: func(count int64) string {
		if count == 0 {
			return "none"
		}
		return strconv.FormatInt(count, 10)
	},
	fromPulsar: func(count int64) (int64, error) { return scale(count, 1) },
	toPulsar:   func(count int64) int64 { return count },
}

var sizeKind = codec[int64, int64]{
	syntax: "a size such as 512KiB, or none",
	parse: func(text string) (int64, error) {
		if isOff(text) {
			return 0, nil
		}
		size, err := units.ParseSize(text)
		return int64(size), err
	},
	format: func(bytes int64) string {
		if bytes == 0 {
			return "none"
		}
		return units.Size(bytes).String()
	},
	fromPulsar: countKind.fromPulsar, toPulsar: countKind.toPulsar,
}

// orNever is for a threshold, where zero means at once. Pulsar writes never as -1.
func orNever[T ~int64](c codec[T, int64]) codec[T, int64] {
	return codec[T, int64]{
		syntax: strings.Replace(c.syntax, "or none", "0, or never", 1),
		parse: func(text string) (T, error) {
			if text == "never" || text != "0" && isOff(text) {
				return -1, nil
			}
			return c.parse(text)
		},
		format: func(value T) string {
			if value <= 0 {
				return map[bool]string{true: "never", false: "0"}[value < 0]
			}
			return c.format(value)
		},
		fromPulsar: func(count int64) (T, error) {
			if count == -1 {
				return -1, nil
			}
			return c.fromPulsar(count)
		},
		toPulsar: func(value T) int64 {
			if value < 0 {
				return -1
			}
			return c.toPulsar(value)
		},
	}
}

// scale takes more than there is room for as the most that there is.
func scale(count, unit int64) (int64, error) {
	if count < 0 {
		return 0, fmt.Errorf("%d is negative", count)
	}
	return min(count, math.MaxInt64/2/unit) * unit, nil
}

func roundUp(amount, unit int64) int64 { return amount/unit + min(amount%unit, 1) }

func parseDuration(text string, step time.Duration) (time.Duration, error) {
	if isOff(text) {
		return 0, nil
	}
	d, err := units.ParseDuration(text)
	if err == nil && (d < 0 || d%step != 0) {
		err = fmt.Errorf("%s is negative, or finer than %v", names.Quote(text), step)
	}
	return d, err
}

func formatDuration(d time.Duration) string {
	switch {
	case d == 0:
		return "none"
	case d%(24*time.Hour) == 0:
		return fmt.Sprint(int64(d/(24*time.Hour)), "d")
	case d%time.Hour == 0:
		return fmt.Sprint(int64(d/time.Hour), "h")
	case d%time.Minute == 0:
		return fmt.Sprint(int64(d/time.Minute), "m")
	case d%time.Second == 0:
		return fmt.Sprint(int64(d/time.Second), "s")
	}
	return fmt.Sprint(d.Milliseconds(), "ms")
}

// durationKind takes the unit that Pulsar counts in.
func durationKind(unit time.Duration) codec[time.Duration, int64] {
	return codec[time.Duration, int64]{
		syntax: "a time such as 90s or 7d, or none", format: formatDuration,
		parse: func(text string) (time.Duration, error) { return parseDuration(text, min(unit, time.Second)) },
		fromPulsar: func(count int64) (time.Duration, error) {
			if unit >= time.Second && count > math.MaxInt32 {
				return 0, fmt.Errorf("%d is more than %d", count, math.MaxInt32)
			}
			d, err := scale(count, int64(unit))
			return time.Duration(d), err
		},
		toPulsar: func(d time.Duration) int64 {
			if count := roundUp(int64(d), int64(unit)); unit < time.Second || count < math.MaxInt32 {
				return count
			}
			return math.MaxInt32
		},
	}
}
