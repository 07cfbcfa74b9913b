package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

// Delays is whether delays are honoured, and the longest that may be asked for.
type Delays struct {
	On  bool
	Max time.Duration
	// Tick is only stored.
	Tick time.Duration
}

type pulsarDelays struct {
	Active bool    `json:"active"`
	Tick   float64 `json:"tickTime"`
	// The Java and the Go admin client each have a name for it.
	Max   int64 `json:"maxDeliveryDelayInMillis"`
	GoMax int64 `json:"maxDelayInMillis,omitempty"`
}

var (
	millisKind = durationKind(time.Millisecond)
	delaysKind = codec[Delays, pulsarDelays]{
		syntax: "on, off, or on,max=7d",
		fromPulsar: func(p pulsarDelays) (Delays, error) {
			longest, maxErr := millisKind.fromPulsar(cmp.Or(p.Max, p.GoMax))
			tick, tickErr := millisKind.fromPulsar(int64(min(p.Tick, math.MaxInt32)))
			if maxErr != nil || tickErr != nil {
				return Delays{}, errors.New("tickTime and maxDeliveryDelayInMillis cannot be negative")
			}
			return Delays{p.Active, longest, tick}, nil
		},
		toPulsar: func(d Delays) pulsarDelays {
			return pulsarDelays{d.On, float64(d.Tick.Milliseconds()), d.Max.Milliseconds(), d.Max.Milliseconds()}
		},
	}.inParts(Delays{On: true},
		partOf("active", switchKind, func(d *Delays) *bool { return &d.On }),
		partOf("max", millisKind, func(d *Delays) *time.Duration { return &d.Max }),
		partOf("tick", millisKind, func(d *Delays) *time.Duration { return &d.Tick }))
)

// AutoTopics is whether a client's first use creates a topic, and with how many partitions.
type AutoTopics struct {
	On         bool
	Partitions int64
}

type pulsarAutoTopics struct {
	Allow      bool   `json:"allowAutoTopicCreation"`
	Type       string `json:"topicType"`
	Partitions *int32 `json:"defaultNumPartitions,omitempty"`
}

const partitioned, nonPartitioned = "partitioned", "non-partitioned"

var autoTopicsKind = codec[AutoTopics, pulsarAutoTopics]{
	syntax: "on, off, or on,partitions=4", lossy: true,
	fromPulsar: func(p pulsarAutoTopics) (AutoTopics, error) {
		badCount := func(ours, pulsars string) error {
			return worded{errors.New(ours), "Invalid configuration for autoTopicCreationOverride. the detail is [defaultNumPartitions] " + pulsars}
		}
		switch {
		case !p.Allow:
			return AutoTopics{}, nil
		case p.Type == nonPartitioned && p.Partitions == nil:
			return AutoTopics{On: true}, nil
		case p.Type == nonPartitioned:
			return AutoTopics{}, badCount("defaultNumPartitions is only for partitioned topics", "is not allowed to be set when the type is non-partition.")
		case p.Type != partitioned:
			return AutoTopics{}, fmt.Errorf("topicType must be %s or %s", partitioned, nonPartitioned)
		case p.Partitions == nil:
			return AutoTopics{}, badCount("defaultNumPartitions is missing", "cannot be null when the type is partitioned.")
		case *p.Partitions < 1:
			return AutoTopics{}, badCount("defaultNumPartitions must be positive", "cannot be less than 1 for partition type.")
		}
		return AutoTopics{true, int64(*p.Partitions)}, nil
	},
	toPulsar: func(a AutoTopics) pulsarAutoTopics {
		if a.Partitions == 0 {
			return pulsarAutoTopics{Allow: a.On, Type: nonPartitioned}
		}
		return pulsarAutoTopics{a.On, partitioned, new(int32(a.Partitions))}
	},
}.inParts(AutoTopics{On: true},
	partOf("allow", switchKind, func(a *AutoTopics) *bool { return &a.On }),
	partOf("partitions", countKind, func(a *AutoTopics) *int64 { return &a.Partitions }))

type pulsarAutoSubscriptions struct {
	Allow bool `json:"allowAutoSubscriptionCreation"`
}

var autoSubscriptionsKind = codec[bool, pulsarAutoSubscriptions]{
	syntax: switchKind.syntax, parse: switchKind.parse, format: switchKind.format,
	fromPulsar: func(p pulsarAutoSubscriptions) (bool, error) { return p.Allow, nil },
	toPulsar:   func(on bool) pulsarAutoSubscriptions { return pulsarAutoSubscriptions{on} },
}
