package admin

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// call is a request whose names are checked and whose body is read.
type call struct {
	*http.Request
	who   service.Principal
	needs service.Action
	// topic stops short in a call on a namespace, a tenant or the cluster.
	topic        names.Topic
	subscription string
	body         []byte
	// action is what follows the topic in the path, as it was sent.
	action string
}

func (c call) target() policy.Target {
	if c.topic.Local == "" {
		return policy.Target{Tenant: c.topic.Tenant, Namespace: c.topic.Namespace}
	}
	return policy.Target(c.topic)
}

func (c *call) readNames(pattern, sent []string) error {
	c.topic = names.Topic{Tenant: c.PathValue("tenant"), Namespace: c.PathValue("namespace"), Local: c.PathValue("topic")}
	c.topic.Volatile = c.PathValue("domain") == names.Topic{Volatile: true}.Domain()
	for at, part := range pattern {
		var err error
		switch what := strings.Trim(part, "{}"); part {
		case "{tenant}", "{namespace}", "{cluster}":
			err = names.CheckIdentifier(what, c.PathValue(what))
		case "{topic}":
			c.action = strings.Join(sent[at+1:], "/")
			_, err = names.NewTopic(c.topic.Tenant, c.topic.Namespace, c.topic.Local)
		case "{subscription}":
			c.subscription = unescapeSubscription(sent[at])
			err = service.CheckSubscription(c.subscription)
		}
		if err != nil {
			return refusal.New(refusal.InvalidName, "%v", err)
		}
	}
	return nil
}

func subscriptionAction(name string) string {
	return "subscription/" + names.EscapeSubscription(name)
}

// unescapeSubscription decodes twice, because Pulsar's admin clients encode twice. Java's first
// writes a space as a plus, which arrives as %2B. Go's leaves a real plus bare.
func unescapeSubscription(sent string) string {
	once, _ := url.PathUnescape(strings.ReplaceAll(sent, "+", "%252B")) // The server has parsed it already.
	twice, err := url.QueryUnescape(once)
	if err != nil {
		twice, _ = url.PathUnescape(sent)
	}
	return twice
}

// flag is a query parameter that is false unless it is given.
func (c call) flag(name string) bool { return strings.EqualFold(c.URL.Query().Get(name), "true") }

// number reads a part of the path.
func (c call) number(name string, least int64) (int64, error) {
	n, err := strconv.ParseInt(c.PathValue(name), 10, 64)
	if err != nil || n < least {
		return 0, refusal.New(refusal.Invalid, "the %s must be a whole number from %d to %d, not %s", name, least, int64(math.MaxInt64), names.Quote(c.PathValue(name)))
	}
	return n, nil
}

// count reads a query parameter, which is zero unless it is given.
func (c call) count(name string) (int64, error) {
	text := c.URL.Query().Get(name)
	count, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 63)
	if err != nil {
		return 0, refusal.New(refusal.Invalid, "%s must be a whole number, not %s", name, names.Quote(text))
	}
	return int64(count), nil
}

// withQuery is the same call with some parameters changed.
func (c call) withQuery(changes map[string]string) call {
	c.Request = c.WithContext(c.Context())
	query := c.URL.Query()
	for name, value := range changes {
		query.Set(name, value)
	}
	c.URL = &url.URL{Path: c.URL.Path, RawQuery: query.Encode()}
	return c
}

// as is the same call with another method and action, for the partitions' owners.
func (c call) as(method, action string) call {
	c.Request = c.WithContext(c.Context())
	c.Method, c.action = method, action
	return c
}
