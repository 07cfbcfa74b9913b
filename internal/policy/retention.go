package policy

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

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
		if d, err := parseDuration(limit, time.Second); err == nil && d > 0 && r.Time == Unlimited {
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
	syntax: "off, a time, or a time and caught-up, as in 1h,caught-up", lossy: true,
	parse: func(text string) (Inactive, error) {
		text, caughtUp := strings.CutSuffix(text, caughtUpSuffix)
		after, err := parseDuration(text, time.Second)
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
