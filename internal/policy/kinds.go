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
}

// codec writes a T as text, and as a J in Pulsar's JSON.
type codec[T, J any] struct {
	syntax     string
	parse      func(string) (T, error)
	format     func(T) string
	fromPulsar func(J) (T, error)
	toPulsar   func(T) J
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
			var decoded *J
			if err := json.Unmarshal(body, &decoded); err != nil || decoded == nil {
				example, _ := json.Marshal(new(J)) // It cannot fail.
				return "", fmt.Errorf("%s is not JSON of the form %s", names.Quote(string(body)), example)
			}
			value, err := c.fromPulsar(*decoded)
			return c.format(value), err
		},
		toPulsar: func(text string) any {
			value, _ := c.parse(text) // It was checked.
			return c.toPulsar(value)
		},
	}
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

var countKind = codec[int64, int32]{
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
	fromPulsar: func(count int32) (int64, error) { return scale(int64(count), 1) },
	toPulsar:   func(count int64) int32 { return int32(count) },
}

// scale takes more than there is room for as the most that there is.
func scale(count, unit int64) (int64, error) {
	if count < 0 {
		return 0, fmt.Errorf("%d is negative", count)
	}
	return min(count, math.MaxInt64/2/unit) * unit, nil
}

func roundUp(amount, unit int64) int64 { return amount/unit + min(amount%unit, 1) }

func parseDuration(text string) (time.Duration, error) {
	if isOff(text) {
		return 0, nil
	}
	d, err := units.ParseDuration(text)
	if err == nil && (d < 0 || d%time.Second != 0) {
		err = fmt.Errorf("%s is not a whole number of seconds", names.Quote(text))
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
	}
	return fmt.Sprint(int64(d/time.Second), "s")
}

// durationKind takes the unit that Pulsar counts in.
func durationKind(unit time.Duration) codec[time.Duration, int32] {
	return codec[time.Duration, int32]{
		syntax: "a time such as 90s or 7d, or none", parse: parseDuration, format: formatDuration,
		fromPulsar: func(count int32) (time.Duration, error) {
			d, err := scale(int64(count), int64(unit))
			return time.Duration(d), err
		},
		toPulsar: func(d time.Duration) int32 { return int32(min(roundUp(int64(d), int64(unit)), math.MaxInt32)) },
	}
}

// Unlimited is a Retention's time or size that sets no limit.
const Unlimited = -1

// Retention keeps acknowledged entries until either limit is passed. The zero value keeps none.
type Retention struct {
	Time  time.Duration
	Bytes int64
}

type pulsarRetention struct {
	Minutes int64 `json:"retentionTimeInMinutes"`
	MiB     int64 `json:"retentionSizeInMB"`
}

var retentionKind = codec[Retention, pulsarRetention]{
	syntax: "none, forever, a time, a size, or both, as in 7d,10GiB",
	parse:  parseRetention,
	format: func(r Retention) string {
		var limits []string
		if r.Time != Unlimited {
			limits = append(limits, formatDuration(r.Time))
		}
		if r.Bytes > 0 {
			limits = append(limits, units.Size(r.Bytes).String())
		}
		if len(limits) == 0 {
			return "forever"
		}
		return strings.Join(limits, ",")
	},
	fromPulsar: func(p pulsarRetention) (Retention, error) {
		if p.Minutes < Unlimited || p.MiB < Unlimited || (p.Minutes == 0) != (p.MiB == 0) {
			return Retention{}, errors.New("retentionTimeInMinutes and retentionSizeInMB must both be 0, or each be positive or -1 for no limit")
		}
		limit := func(count, unit int64) int64 {
			if scaled, err := scale(count, unit); err == nil {
				return scaled
			}
			return Unlimited
		}
		return Retention{time.Duration(limit(p.Minutes, int64(time.Minute))), limit(p.MiB, int64(units.MiB))}, nil
	},
	toPulsar: func(r Retention) pulsarRetention {
		return pulsarRetention{roundUp(int64(r.Time), int64(time.Minute)), roundUp(r.Bytes, int64(units.MiB))}
	},
}

func parseRetention(text string) (Retention, error) {
	r := Retention{Unlimited, Unlimited}
	if isOff(text) {
		return Retention{}, nil
	} else if text == "forever" {
		return r, nil
	}
	for limit := range strings.SplitSeq(text, ",") {
		limit = strings.TrimSpace(limit)
		size, sizeErr := units.ParseSize(limit)
		if d, err := parseDuration(limit); err == nil && d > 0 && r.Time == Unlimited {
			r.Time = d
		} else if sizeErr == nil && size > 0 && strings.HasSuffix(strings.ToUpper(limit), "B") && r.Bytes == Unlimited {
			r.Bytes = int64(size)
		} else {
			return r, fmt.Errorf("%s is not a time or a size, or is a second one", names.Quote(limit))
		}
	}
	return r, nil
}

// Inactive is when a topic that nobody uses is deleted. The zero value is never.
type Inactive struct {
	After time.Duration
	// CaughtUp also deletes one that has subscriptions, if none has a backlog.
	CaughtUp bool
}

type pulsarInactive struct {
	Mode    string `json:"inactiveTopicDeleteMode"`
	Seconds int32  `json:"maxInactiveDurationSeconds"`
	Delete  bool   `json:"deleteWhileInactive"`
}

const (
	whenUnsubscribed = "delete_when_no_subscriptions"
	whenCaughtUp     = "delete_when_subscriptions_caught_up"
	caughtUpSuffix   = ",caught-up"
)

var inactiveKind = codec[Inactive, pulsarInactive]{
	syntax: "off, a time, or a time and caught-up, as in 1h,caught-up",
	parse: func(text string) (Inactive, error) {
		text, caughtUp := strings.CutSuffix(text, caughtUpSuffix)
		after, err := parseDuration(text)
		return Inactive{after, caughtUp && after > 0}, err
	},
	format: func(i Inactive) string {
		if i.After == 0 {
			return "off"
		} else if i.CaughtUp {
			return formatDuration(i.After) + caughtUpSuffix
		}
		return formatDuration(i.After)
	},
	fromPulsar: func(p pulsarInactive) (Inactive, error) {
		switch {
		case p.Mode != "" && p.Mode != whenUnsubscribed && p.Mode != whenCaughtUp:
			return Inactive{}, fmt.Errorf("inactiveTopicDeleteMode must be %s or %s", whenUnsubscribed, whenCaughtUp)
		case !p.Delete:
			return Inactive{}, nil
		case p.Seconds <= 0:
			return Inactive{}, errors.New("maxInactiveDurationSeconds must be positive")
		}
		return Inactive{time.Duration(p.Seconds) * time.Second, p.Mode == whenCaughtUp}, nil
	},
	toPulsar: func(i Inactive) pulsarInactive {
		mode := map[bool]string{false: whenUnsubscribed, true: whenCaughtUp}[i.CaughtUp]
		return pulsarInactive{mode, int32(min(i.After/time.Second, math.MaxInt32)), i.After > 0}
	},
}
