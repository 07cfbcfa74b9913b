package queue

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

const (
	prefix                = "varve."
	propertyQueue         = "varve.queue"
	propertyBind          = "varve.bind."
	propertyUnmatched     = "varve.bind.unmatched"
	propertyForward       = "varve.forward"
	propertyDeadLetter    = "varve.dead-letter"
	propertyMaxDeliveries = "varve.max-deliveries"
	propertyBackoff       = "varve.backoff"
	propertyMaxBackoff    = "varve.max-backoff"
	propertyAckDeadline   = "varve.ack-deadline"
	propertyMaxMessages   = "varve.max-messages"
	propertyMaxBytes      = "varve.max-bytes"
	propertyOverflow      = "varve.overflow"
)

// PropertyCountDisconnects is the property with which any subscription, queue or not, asks that a consumer's
// going without a word count as a failed delivery of all that it held.
const PropertyCountDisconnects = "varve.count-disconnects"

// IsSetting reports whether a subscription's property is, or is meant to be, one of the [Settings].
func IsSetting(name string) bool {
	return strings.HasPrefix(name, prefix) && name != PropertyCountDisconnects
}

type duration struct {
	property string
	value    *time.Duration
	least    time.Duration
}

func (s *Settings) durations() []duration {
	return []duration{
		{propertyBackoff, &s.Backoff, time.Millisecond}, {propertyMaxBackoff, &s.MaxBackoff, time.Millisecond},
		{propertyAckDeadline, &s.AckDeadline, minAckDeadline}, {PropertyTTL, &s.TTL, time.Millisecond},
	}
}

// Properties is what [Parse] reads.
func (s Settings) Properties() map[string]string {
	properties := map[string]string{propertyForward: s.Forward, propertyDeadLetter: s.DeadLetter, propertyOverflow: string(s.Overflow)}
	for name, number := range map[string]int64{propertyMaxDeliveries: int64(s.MaxDeliveries), propertyMaxMessages: s.MaxMessages, propertyMaxBytes: s.MaxBytes} {
		if number != 0 {
			properties[name] = strconv.FormatInt(number, 10)
		}
	}
	for _, d := range s.durations() {
		if *d.value != 0 {
			properties[d.property] = d.value.String()
		}
	}
	if maps.DeleteFunc(properties, func(_, value string) bool { return value == "" }); s.Unmatched {
		properties[propertyUnmatched] = "true"
	}
	counts := map[BindingKind]int{}
	for _, b := range s.Bindings {
		name := propertyBind + string(b.Kind)
		if counts[b.Kind]++; counts[b.Kind] > 1 {
			name += "." + strconv.Itoa(counts[b.Kind])
		}
		properties[name] = b.text()
	}
	if len(properties) == 0 {
		properties[propertyQueue] = "true"
	}
	return properties
}

// Parse reads and checks the settings among a subscription's properties. They are nil if there are none.
func Parse(properties map[string]string) (*Settings, error) {
	var settings []string
	for name := range properties {
		if IsSetting(name) {
			settings = append(settings, name)
		}
	}
	if len(settings) == 0 {
		return nil, nil
	}
	// So .10 follows .9.
	slices.SortFunc(settings, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	s, bound := &Settings{}, map[identity]bool{}
	for _, name := range settings {
		if err := s.set(name, properties[name], bound); err != nil {
			return nil, fmt.Errorf("subscription property %s: %w", names.Quote(name), err)
		} else if len(s.Bindings) > maxBindings {
			break
		}
	}
	slices.SortStableFunc(s.Bindings, func(a, b Binding) int { return cmp.Compare(a.Kind, b.Kind) })
	if err := s.Check(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Settings) set(name, value string, bound map[identity]bool) (err error) {
	for _, d := range s.durations() {
		if d.property == name {
			*d.value, err = ParseDuration(value)
			return cmp.Or(err, positive(int64(*d.value)))
		}
	}
	switch name {
	case propertyQueue, propertyUnmatched:
		if s.Unmatched = s.Unmatched || name == propertyUnmatched; value != "true" {
			return fmt.Errorf("it must be true, or left out, not %s", names.Quote(value))
		}
	case propertyForward:
		s.Forward, err = value, notEmpty(value)
	case propertyDeadLetter:
		s.DeadLetter, err = value, notEmpty(value)
	case propertyOverflow:
		s.Overflow, err = Overflow(value), notEmpty(value)
	case propertyMaxDeliveries:
		count, err := parseCount(value)
		s.MaxDeliveries = int(count)
		return err
	case propertyMaxMessages:
		s.MaxMessages, err = parseCount(value)
	case propertyMaxBytes:
		size, err := units.ParseSize(value)
		s.MaxBytes = int64(size)
		return cmp.Or(err, positive(s.MaxBytes))
	default:
		rest, isBinding := strings.CutPrefix(name, propertyBind)
		if !isBinding {
			return errors.New("no setting has this name, and those that begin with varve. are reserved")
		}
		kind, _, _ := strings.Cut(rest, ".")
		b, err := ParseBinding(BindingKind(kind), value)
		if id := b.identity(); !bound[id] {
			s.Bindings, bound[id] = append(s.Bindings, b), true
		}
		return err
	}
	return err
}

func notEmpty(value string) error {
	if value == "" {
		return errors.New("it is empty; leave it out for none")
	}
	return nil
}

func positive(value int64) error {
	if value <= 0 {
		return errors.New("it must be above zero; leave it out for none")
	}
	return nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is not a whole number", names.Quote(text))
	}
	return count, positive(count)
}

// ParseDuration reads a setting or a [PropertyTTL], such as 90s or 7d, or a number of milliseconds.
func ParseDuration(text string) (time.Duration, error) {
	if millis, err := strconv.ParseUint(text, 10, 43); err == nil {
		return time.Duration(millis) * time.Millisecond, nil
	}
	return units.ParseDuration(text)
}
