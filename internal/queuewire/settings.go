// Package queuewire has the forms in which queues' settings and scans travel: JSON for the admin API, and protobuf for gRPC.
package queuewire

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/varve-io/varve/client/queue"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Settings is queue.Settings in JSON. Durations are text such as 30s.
type Settings struct {
	Bindings      []queue.Binding `json:"bindings,omitempty"`
	Unmatched     bool            `json:"unmatched,omitempty"`
	Forward       string          `json:"forward,omitempty"`
	DeadLetter    string          `json:"deadLetter,omitempty"`
	MaxDeliveries int             `json:"maxDeliveries,omitempty"`
	Backoff       string          `json:"backoff,omitempty"`
	MaxBackoff    string          `json:"maxBackoff,omitempty"`
	AckDeadline   string          `json:"ackDeadline,omitempty"`
	TTL           string          `json:"ttl,omitempty"`
	MaxMessages   int64           `json:"maxMessages,omitempty"`
	MaxBytes      int64           `json:"maxBytes,omitempty"`
	Overflow      queue.Overflow  `json:"overflow,omitempty"`
}

// Shown is what a subscription has.
type Shown struct {
	// Queue is nil if it has no settings.
	Queue *Settings `json:"queue"`
}

// Rebind changes a subscription's bindings.
type Rebind struct {
	Add    []queue.Binding `json:"add,omitempty"`
	Remove []queue.Binding `json:"remove,omitempty"`
}

// JSONOf takes nil too.
func JSONOf(s *queue.Settings) *Settings {
	if s == nil {
		return nil
	}
	text := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	return &Settings{
		s.Bindings, s.Unmatched, s.Forward, s.DeadLetter, s.MaxDeliveries, text(s.Backoff), text(s.MaxBackoff), text(s.AckDeadline), text(s.TTL),
		s.MaxMessages, s.MaxBytes, s.Overflow,
	}
}

// Parse undoes JSONOf, and checks the settings.
func (j *Settings) Parse() (s *queue.Settings, err error) {
	if j == nil {
		return nil, nil
	}
	duration := func(name, text string) time.Duration {
		d, bad := queue.ParseDuration(cmp.Or(text, "0"))
		if bad != nil {
			err = fmt.Errorf("%s: %w", name, bad)
		}
		return d
	}
	s = &queue.Settings{
		Bindings: j.Bindings, Unmatched: j.Unmatched, Forward: j.Forward, DeadLetter: j.DeadLetter, MaxDeliveries: j.MaxDeliveries,
		Backoff: duration("backoff", j.Backoff), MaxBackoff: duration("maxBackoff", j.MaxBackoff), AckDeadline: duration("ackDeadline", j.AckDeadline),
		TTL: duration("ttl", j.TTL), MaxMessages: j.MaxMessages, MaxBytes: j.MaxBytes, Overflow: j.Overflow,
	}
	return s, cmp.Or(err, s.Check())
}

var overflows = [...]queue.Overflow{
	varvev1.Overflow_OVERFLOW_DROP: queue.DropOldest, varvev1.Overflow_OVERFLOW_DEAD_LETTER: queue.DeadLetterOldest, varvev1.Overflow_OVERFLOW_REFUSE: queue.RefusePublishers,
}

// ProtoOf takes settings that have been checked, or nil.
func ProtoOf(s *queue.Settings) *varvev1.Queue {
	if s == nil {
		return nil
	}
	duration := func(d time.Duration) *durationpb.Duration {
		if d == 0 {
			return nil
		}
		return durationpb.New(d)
	}
	q := &varvev1.Queue{
		Bindings: ProtoOfBindings(s.Bindings), Unmatched: s.Unmatched, Forward: s.Forward, DeadLetter: s.DeadLetter, MaxDeliveries: uint32(s.MaxDeliveries),
		Backoff: duration(s.Backoff), MaxBackoff: duration(s.MaxBackoff), AckDeadline: duration(s.AckDeadline), Ttl: duration(s.TTL),
		MaxMessages: s.MaxMessages, MaxBytes: s.MaxBytes,
	}
	for number, overflow := range overflows {
		if overflow == s.Overflow {
			q.Overflow = varvev1.Overflow(number)
		}
	}
	return q
}

// FromProto undoes ProtoOf, and checks the settings.
func FromProto(q *varvev1.Queue) (*queue.Settings, error) {
	if q == nil {
		return nil, nil
	} else if q.GetOverflow() < 0 || int(q.GetOverflow()) >= len(overflows) {
		return nil, fmt.Errorf("overflow %d is not known", q.GetOverflow())
	}
	s := &queue.Settings{
		Bindings: BindingsFromProto(q.GetBindings()), Unmatched: q.GetUnmatched(), Forward: q.GetForward(), DeadLetter: q.GetDeadLetter(),
		MaxDeliveries: int(q.GetMaxDeliveries()), Backoff: q.GetBackoff().AsDuration(), MaxBackoff: q.GetMaxBackoff().AsDuration(),
		AckDeadline: q.GetAckDeadline().AsDuration(), TTL: q.GetTtl().AsDuration(), MaxMessages: q.GetMaxMessages(), MaxBytes: q.GetMaxBytes(),
		Overflow: overflows[q.GetOverflow()],
	}
	return s, s.Check()
}

// ProtoOfBindings gives an empty binding for one of no known kind.
func ProtoOfBindings(bindings []queue.Binding) (all []*varvev1.Binding) {
	for _, b := range bindings {
		one, conditions := &varvev1.Binding{}, &varvev1.Conditions{Conditions: ProtoOfConditions(b.Conditions)}
		switch b.Kind {
		case queue.ByKey:
			one.By = &varvev1.Binding_Key{Key: b.Key}
		case queue.ByPattern:
			one.By = &varvev1.Binding_Pattern{Pattern: b.Key}
		case queue.ByAll:
			one.By = &varvev1.Binding_All{All: conditions}
		case queue.ByAny:
			one.By = &varvev1.Binding_Any{Any: conditions}
		}
		all = append(all, one)
	}
	return all
}

// BindingsFromProto does not check them.
func BindingsFromProto(bindings []*varvev1.Binding) (all []queue.Binding) {
	for _, b := range bindings {
		var one queue.Binding
		switch by := b.GetBy().(type) {
		case *varvev1.Binding_Key:
			one = queue.Key(by.Key)
		case *varvev1.Binding_Pattern:
			one = queue.Pattern(by.Pattern)
		case *varvev1.Binding_All:
			one = queue.All(ConditionsFromProto(by.All.GetConditions())...)
		case *varvev1.Binding_Any:
			one = queue.Any(ConditionsFromProto(by.Any.GetConditions())...)
		}
		all = append(all, one)
	}
	return all
}

// ProtoOfConditions keeps their order.
func ProtoOfConditions(conditions []queue.Condition) (all []*varvev1.Condition) {
	for _, c := range conditions {
		one := &varvev1.Condition{Name: c.Name}
		if !c.AnyValue {
			one.Value = &c.Value
		}
		all = append(all, one)
	}
	return all
}

// ConditionsFromProto undoes ProtoOfConditions.
func ConditionsFromProto(conditions []*varvev1.Condition) (all []queue.Condition) {
	for _, c := range conditions {
		all = append(all, queue.Condition{Name: c.GetName(), Value: c.GetValue(), AnyValue: c.Value == nil})
	}
	return all
}
