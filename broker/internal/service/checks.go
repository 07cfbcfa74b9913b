package service

import (
	"strings"
	"unicode/utf8"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// ParseTopic checks a topic's name as a client wrote it.
func ParseTopic(text string) (names.Topic, error) {
	name, err := names.ParseTopic(text)
	if err != nil {
		return name, refusal.New(refusal.InvalidName, "%v", err)
	}
	return name, nil
}

// ParseNamespace checks tenant/namespace as a client wrote it.
func ParseNamespace(text string) (policy.Target, error) {
	tenant, namespace, _ := strings.Cut(text, "/")
	topic, err := names.NewTopic(tenant, namespace, "any")
	if err != nil {
		return policy.Target{}, refusal.New(refusal.InvalidName, "%v", err)
	}
	return policy.Target(topic).At(policy.Namespace), nil
}

// CheckSubscription accepts the name of one.
func CheckSubscription(name string) error {
	// Clients' HTTP libraries would drop it from an admin path.
	if name == "." || name == ".." {
		return refusal.New(refusal.Invalid, "subscription name %q cannot be a part of a path", name)
	}
	return checkName("subscription", name)
}

// CheckProperties bounds what a client may have kept about a subscription or itself.
func CheckProperties(properties map[string]string) error {
	bytes := 0
	for key, value := range properties {
		if bytes += len(key) + len(value) + 8; !utf8.ValidString(key) || !utf8.ValidString(value) {
			return refusal.New(refusal.Invalid, "property %s is not UTF-8", names.Quote(key))
		}
	}
	if bytes > topic.MaxPropertyBytes {
		return refusal.New(refusal.Invalid, "the properties have %d bytes; the limit is %d", bytes, topic.MaxPropertyBytes)
	}
	return nil
}

func checkName(what, name string) error {
	if err := names.CheckText(what, name); err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	return nil
}
