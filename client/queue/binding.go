package queue

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/names"
)

// BindingKind is what a binding looks at.
type BindingKind string

// The kinds of binding.
const (
	ByKey     BindingKind = "key"
	ByPattern BindingKind = "pattern"
	ByAll     BindingKind = "all"
	ByAny     BindingKind = "any"
)

// Binding is one way for a message to get into a subscription.
type Binding struct {
	Kind BindingKind `json:"kind"`
	// Key is the key or the pattern.
	Key        string      `json:"key,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
}

// Condition is met by a message that has a property with a value, or with AnyValue has it at all.
type Condition struct {
	Name     string `json:"name"`
	Value    string `json:"value,omitempty"`
	AnyValue bool   `json:"anyValue,omitempty"`
}

// Key matches one key exactly. A message with no key has the empty one.
func Key(key string) Binding { return Binding{Kind: ByKey, Key: key} }

// Pattern matches keys by their words, which dots separate: * stands for one word, and # for any number.
// Of a key with more than 512 words, it can name only the first and the last 256.
func Pattern(pattern string) Binding { return Binding{Kind: ByPattern, Key: pattern} }

// All matches a message that meets every condition.
func All(conditions ...Condition) Binding { return Binding{Kind: ByAll, Conditions: conditions} }

// Any matches a message that meets at least one.
func Any(conditions ...Condition) Binding { return Binding{Kind: ByAny, Conditions: conditions} }

// Is wants a property to have a value.
func Is(name, value string) Condition { return Condition{Name: name, Value: value} }

// Has wants a property to be there.
func Has(name string) Condition { return Condition{Name: name, AnyValue: true} }

// Equal reports whether two are the same, whatever the order of their conditions.
func (b Binding) Equal(other Binding) bool { return b.identity() == other.identity() }

// identity is the same for bindings that are equal.
type identity struct {
	kind BindingKind
	text string
}

func (b Binding) identity() identity { return identity{b.Kind, b.text()} }

func identitiesOf(bindings []Binding) map[identity]bool {
	all := map[identity]bool{}
	for _, b := range bindings {
		all[b.identity()] = true
	}
	return all
}

// String is the kind and then the key, the pattern or the conditions.
func (b Binding) String() string { return string(b.Kind) + " " + b.text() }

// Check reports a binding that a broker would refuse.
func (b Binding) Check() error {
	bad := func(format string, args ...any) error {
		return fmt.Errorf("the binding %s %s", names.Quote(b.String()), fmt.Sprintf(format, args...))
	}
	switch byKey := b.Kind == ByKey || b.Kind == ByPattern; {
	case !byKey && b.Kind != ByAll && b.Kind != ByAny:
		return fmt.Errorf("a binding is of kind %s, %s, %s or %s, not %s", ByKey, ByPattern, ByAll, ByAny, names.Quote(string(b.Kind)))
	case byKey && len(b.Conditions) > 0 || !byKey && b.Key != "":
		return bad("has both a key and conditions")
	case len(b.Key) > maxKeyBytes:
		return bad("has %d bytes; the limit is %d", len(b.Key), maxKeyBytes)
	case !utf8.ValidString(b.Key):
		return bad("is not UTF-8")
	case !byKey && (len(b.Conditions) == 0 || len(b.Conditions) > maxConditions):
		return bad("must have from 1 to %d conditions, such as region=eu&tier=gold", maxConditions)
	}
	for word := range strings.SplitSeq(b.Key, ".") {
		if b.Kind == ByPattern && len(word) > 1 && strings.ContainsAny(word, "*#") {
			return bad("has the word %s, but * and # stand only for whole words, between dots", names.Quote(word))
		}
	}
	for _, c := range b.Conditions {
		contradicts := func(other Condition) bool { return other.Name == c.Name && !other.AnyValue && other.Value != c.Value }
		switch {
		case c.Name == "" || c.AnyValue && c.Value != "":
			return bad("has a condition with no name, or with both a value and any value")
		case !utf8.ValidString(c.Name) || !utf8.ValidString(c.Value):
			return bad("is not UTF-8")
		case b.Kind == ByAll && !c.AnyValue && slices.ContainsFunc(b.Conditions, contradicts):
			return bad("wants two values of %s at once, so nothing would match; use %s", names.Quote(c.Name), ByAny)
		}
	}
	return nil
}

// ParseBinding reads and checks the value of a binding's property. Conditions are written
// as in a URL's query: region=eu&tier=gold, or just a name for any value.
func ParseBinding(kind BindingKind, text string) (Binding, error) {
	b := Binding{Kind: kind}
	if kind != ByAll && kind != ByAny {
		b.Key = text
		return b, b.Check()
	}
	for part := range strings.SplitSeq(text, "&") {
		name, value, hasValue := strings.Cut(part, "=")
		name, nameErr := url.PathUnescape(name)
		value, valueErr := url.PathUnescape(value)
		if nameErr != nil || valueErr != nil {
			return b, fmt.Errorf("the condition %s has a %% that two hex digits do not follow; write %%25 for the sign itself", names.Quote(part))
		} else if text != "" {
			b.Conditions = append(b.Conditions, Condition{Name: name, Value: value, AnyValue: !hasValue})
		}
	}
	return b, b.Check()
}

var escaper = strings.NewReplacer("%", "%25", "&", "%26", "=", "%3D")

func (b Binding) text() string {
	if len(b.Conditions) == 0 {
		return b.Key
	}
	parts := make([]string, len(b.Conditions))
	for i, c := range b.Conditions {
		if parts[i] = escaper.Replace(c.Name); !c.AnyValue {
			parts[i] += "=" + escaper.Replace(c.Value)
		}
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), "&")
}
