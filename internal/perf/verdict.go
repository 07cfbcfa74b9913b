package perf

import "github.com/apache/pulsar-client-go/pulsar"

// Verdict is what the producers' numbering shows. It cannot show a loss before a stream's first message, or after its last.
type Verdict struct {
	// Missing is nil if there are gaps that need not be a loss, and Doubt then says why.
	Missing *int64
	Doubt   Doubt
	// OutOfOrder is nil if the subscription promises these consumers no order.
	OutOfOrder *int64
	Repeated   int64
	// Unchecked messages came when too many streams or gaps were being followed.
	Unchecked int64
}

// Doubt is a cause of gaps other than loss.
type Doubt int

// The doubts.
const (
	NoDoubt Doubt = iota
	// OtherConsumers may be attached to a named subscription that is not exclusive.
	OtherConsumers
	// StartedAnew is what a subscription that is not durable does when it reconnects.
	StartedAnew
	// UnderWay is what some messages of a shared subscription are, until it is drained.
	UnderWay
	// TooManyGaps ended the check, and some may have been filled since.
	TooManyGaps
)

type circumstances struct {
	kind                        pulsar.SubscriptionType
	named, drained, reconnected bool
}

func judge(found findings, c circumstances) Verdict {
	v := Verdict{Repeated: found.repeated, Unchecked: found.unchecked}
	ordered := c.kind == pulsar.Exclusive || c.kind == pulsar.Failover && !c.named
	if ordered {
		v.OutOfOrder = &found.late
	}
	switch {
	case found.absent == 0:
	case c.named && !ordered:
		v.Doubt = OtherConsumers
	case !c.named && c.reconnected:
		v.Doubt = StartedAnew
	case !ordered && !c.drained:
		v.Doubt = UnderWay
	case !ordered && found.overflowed:
		v.Doubt = TooManyGaps
	}
	if v.Doubt == NoDoubt {
		v.Missing = &found.absent
	}
	return v
}
