package export

import (
	"cmp"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

type kind int

// A topic comes before its parts.
const (
	ofNamespace kind = iota
	ofTopic
	ofSubscription
	ofLink
	// ofInbound tells the meter of what a link receives from that of what it sends.
	ofInbound
)

// subject is what a series is about. One for all that is left out of a namespace has no Local, and one for all
// that is left out of those has no Namespace either.
type subject struct {
	kind  kind
	topic names.Topic
	// name is a subscription's, or another cluster's.
	name string
}

func namespaceOf(t names.Topic) subject {
	return subject{topic: names.Topic{Tenant: t.Tenant, Namespace: t.Namespace}}
}

func (s subject) isRemainder() bool { return s.topic.Local == "" }

func (s subject) compare(other subject) int {
	a, b := &s.topic, &other.topic
	return cmp.Or(
		cmp.Compare(s.kind, other.kind), strings.Compare(a.Tenant, b.Tenant), strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Local, b.Local), strings.Compare(a.Domain(), b.Domain()), strings.Compare(s.name, other.name),
	)
}

// labels are names and values, alternating.
func (s subject) labels() (labels []string) {
	if s.topic.Namespace != "" {
		labels = append(labels, "namespace", s.topic.NamespacePath())
	}
	if !s.isRemainder() {
		labels = append(labels, "topic", s.topic.String())
	}
	switch {
	case s.kind == ofLink:
		labels = append(labels, "remote_cluster", s.name)
	case s.name != "":
		labels = append(labels, "subscription", s.name)
	}
	return labels
}
