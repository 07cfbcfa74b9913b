// Package preview is how the admin API is asked what a destructive change would take, and how it answers.
package preview

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// Kind is what is to be done.
type Kind string

// The kinds. The last three move a subscription.
const (
	// Delete takes the Subscription, or with none all that the path names.
	Delete Kind = "delete"
	// Policy sets one to Value, or with none removes it.
	Policy Kind = "policy"
	// Reset goes to an ID or a Time.
	Reset Kind = "reset"
	// Expire takes the entries through an ID, or before a Time.
	Expire Kind = "expire"
	// Skip takes a number of Entries, or with zero all.
	Skip Kind = "skip"
)

// Parameters names those of a Query.
const Parameters = "change subscription policy value id time entries"

// Change is something that has not been done.
type Change struct {
	Kind          Kind
	Subscription  string
	Policy, Value string
	ID            *entry.ID
	Time          time.Time
	Entries       int64
}

// Query is what Parse reads. A time is in Unix milliseconds.
func (c Change) Query() url.Values {
	query := url.Values{}
	set := func(name string, value any, given bool) {
		if given {
			query.Set(name, fmt.Sprint(value))
		}
	}
	set("change", c.Kind, true)
	set("subscription", c.Subscription, c.Subscription != "")
	set("policy", c.Policy, c.Policy != "")
	set("value", c.Value, c.Value != "")
	set("id", c.ID, c.ID != nil)
	set("time", max(c.Time.UnixMilli(), 0), !c.Time.IsZero())
	set("entries", c.Entries, c.Entries != 0)
	return query
}

// Parse refuses a change that lacks what its kind needs.
func Parse(query url.Values) (c Change, err error) {
	c = Change{Kind: Kind(query.Get("change")), Subscription: query.Get("subscription"), Policy: query.Get("policy"), Value: query.Get("value")}
	number := func(name string) int64 {
		n, failure := strconv.ParseUint(query.Get(name), 10, 63)
		if failure != nil && query.Has(name) {
			err = fmt.Errorf("%s must be a whole number, not %s", name, names.Quote(query.Get(name)))
		}
		return int64(n)
	}
	if c.Entries = number("entries"); query.Has("time") {
		c.Time = time.UnixMilli(number("time"))
	}
	if text := query.Get("id"); text != "" {
		c.ID = &entry.ID{}
		if _, _ = fmt.Sscanf(text, "%d:%d", &c.ID.Ledger, &c.ID.Entry); c.ID.String() != text { // Only the round trip tells.
			return c, fmt.Errorf("id must be of the form LEDGER:ENTRY, not %s", names.Quote(text))
		}
	}
	switch goesToAPlace := c.Kind == Reset || c.Kind == Expire; {
	case err != nil || c.Kind == Delete:
	case c.Kind == Policy && (c.Policy == "" || c.Subscription != ""):
		err = fmt.Errorf("a change of kind %s names a policy, and no subscription", c.Kind)
	case c.Kind == Policy:
	case !goesToAPlace && c.Kind != Skip:
		err = fmt.Errorf("change must be delete, policy, reset, expire or skip, not %s", names.Quote(string(c.Kind)))
	case c.Subscription == "":
		err = fmt.Errorf("a change of kind %s names a subscription", c.Kind)
	case goesToAPlace && (c.ID == nil) == c.Time.IsZero():
		err = fmt.Errorf("a change of kind %s has either an id or a time", c.Kind)
	}
	return c, err
}
