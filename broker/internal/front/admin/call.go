package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

const maxBodyBytes = 64 << 10

// call is a request whose names are checked and whose body is read.
type call struct {
	*http.Request
	who service.Principal
	// topic has no Local name in a call on a namespace.
	topic        names.Topic
	subscription string
	body         []byte
	// action is what follows the topic in the path, as it was sent.
	action string
}

// route returns the body of its reply, or nil for none, or an http.Handler to answer instead.
type route func(call) (any, error)

// handle takes a pattern of http.ServeMux, in which a call's names are {domain}, {tenant}, {namespace}, {topic} and {subscription}.
func (rs routes) handle(pattern string, answer route) {
	segments := strings.Split(pattern, "/")
	for _, domain := range []names.Topic{{}, {Volatile: true}} {
		rs.mux.HandleFunc(strings.Replace(pattern, "{domain}", domain.Domain(), 1), func(w http.ResponseWriter, r *http.Request) {
			c := call{Request: r, who: service.Principal{Address: r.RemoteAddr}, topic: domain}
			var body any
			err := cmp.Or(c.readNames(segments), c.readBody(w))
			if err == nil {
				body, err = answer(c)
			}
			if instead, ok := body.(http.Handler); ok && err == nil {
				instead.ServeHTTP(w, r)
				return
			}
			respond(w, body, err)
		})
		if !slices.Contains(segments, "{domain}") {
			return
		}
	}
}

func (c *call) readNames(pattern []string) (err error) {
	sent := strings.Split(c.URL.EscapedPath(), "/")
	c.topic.Tenant, c.topic.Namespace, c.topic.Local = c.PathValue("tenant"), c.PathValue("namespace"), c.PathValue("topic")
	if at := slices.Index(pattern, "{topic}"); at >= 0 {
		c.action = strings.Join(sent[at+1:], "/")
		_, err = names.NewTopic(c.topic.Tenant, c.topic.Namespace, c.topic.Local)
	} else if slices.Contains(pattern, "{namespace}") {
		err = cmp.Or(names.CheckIdentifier("tenant", c.topic.Tenant), names.CheckIdentifier("namespace", c.topic.Namespace))
	}
	if at := slices.Index(pattern, "{subscription}"); at >= 0 && err == nil {
		c.subscription = unescapeSubscription(sent[at])
		err = service.CheckSubscription(c.subscription)
	}
	if err != nil {
		return refusal.New(refusal.InvalidName, "%v", err)
	}
	return nil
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

// readBody leaves the body in place too, for a relay.
func (c *call) readBody(w http.ResponseWriter) (err error) {
	if c.body, err = io.ReadAll(http.MaxBytesReader(w, c.Body, maxBodyBytes)); err != nil {
		return refusal.New(refusal.Invalid, "cannot read a body of at most %d bytes: %v", maxBodyBytes, err)
	}
	c.Body = io.NopCloser(bytes.NewReader(c.body))
	return nil
}

// decode leaves into as it is if the body is empty. what describes a good body.
func (c call) decode(into any, what string) error {
	if len(bytes.TrimSpace(c.body)) > 0 && json.Unmarshal(c.body, into) != nil {
		return c.badBody(what)
	}
	return nil
}

func (c call) badBody(what string) error {
	return refusal.New(refusal.Invalid, "the body must be %s, not %s", what, names.Quote(string(c.body)))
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
