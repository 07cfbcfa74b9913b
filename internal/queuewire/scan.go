package queuewire

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/names"
)

// Page is one step of a scan. A call takes about a second, and the next goes on from its token. To cancel a scan is to make no more.
type Page struct {
	// Next is empty at the end.
	Next string `json:"next,omitempty"`
	// Partition counts from 0, of Partitions. A topic that has none counts as one.
	Partition  uint32 `json:"partition"`
	Partitions uint32 `json:"partitions"`
	// These are estimates, for that partition.
	ScannedBytes int64 `json:"scannedBytes"`
	LeftBytes    int64 `json:"leftBytes"`

	Found []Found `json:"found,omitempty"`
	// Sealed counts batches that could not be searched.
	Sealed int64 `json:"sealedBatches,omitempty"`
	// Returned counts dead letters.
	Returned int64 `json:"returned,omitempty"`
}

// Found is a message that a search has found.
type Found struct {
	Ledger int64 `json:"ledgerId"`
	Entry  int64 `json:"entryId"`
	// Partition is -1 in a topic that has none.
	Partition    int32             `json:"partitionIndex"`
	Index        int32             `json:"batchIndex"`
	BatchSize    int32             `json:"batchSize"`
	StoredMillis int64             `json:"storedAtMillis"`
	Key          string            `json:"key,omitempty"`
	Properties   map[string]string `json:"properties,omitempty"`
	// Payload is the first PayloadShown of PayloadBytes. Opaque means that it is encrypted or in chunks, and not shown.
	Payload      []byte `json:"payload,omitempty"`
	PayloadBytes int64  `json:"payloadBytes"`
	Opaque       bool   `json:"opaque,omitempty"`
	// Decoded is the message as JSON text, by its schema, if that was asked for. Undecodable says why one that has a schema is not.
	Decoded     string     `json:"decoded,omitempty"`
	Undecodable string     `json:"undecodable,omitempty"`
	Standings   []Standing `json:"subscriptions"`
}

// Bytes is about what it takes.
func (f *Found) Bytes() int {
	bytes := len(f.Key) + len(f.Payload) + len(f.Decoded)
	for name, value := range f.Properties {
		bytes += len(name) + len(value) + 8
	}
	return bytes
}

// These bound what a search gives of a payload, and the messages that it decodes, whose keys and properties are cut at as much again.
const (
	PayloadShown = 4 << 10
	DecodedShown = 64 << 10
)

// Tail is the last messages of a topic, oldest first.
type Tail struct {
	Found []Found `json:"found"`
	// Skips means that there are earlier ones, since the token that was given.
	Skips bool   `json:"skips"`
	Next  string `json:"next"`
}

// Standing is how far a subscription has got with a message.
type Standing struct {
	Subscription string `json:"subscription"`
	// State is waiting, delayed, held, moving or done.
	State       string `json:"state"`
	Consumer    string `json:"consumer,omitempty"`
	UntilMillis int64  `json:"untilMillis,omitempty"`
	Failures    uint32 `json:"failures,omitempty"`
}

// maxSearchConditions is as many as a binding may have.
const maxSearchConditions = 64

// Search is what a message must be like. All that is set must hold.
type Search struct {
	Key        *string
	Conditions []queue.Condition
	// It was stored from Since on, and before Until.
	Since, Until time.Time
}

var nameEscaper = strings.NewReplacer("%", "%25", "=", "%3D")

// Query has a condition as name=value, or as a name for any value. An = or % in the name is escaped as in a URL.
func (s Search) Query() url.Values {
	query := url.Values{}
	if s.Key != nil {
		query.Set("key", *s.Key)
	}
	for _, c := range s.Conditions {
		text := nameEscaper.Replace(c.Name)
		if !c.AnyValue {
			text += "=" + c.Value
		}
		query.Add("property", text)
	}
	for name, at := range map[string]time.Time{"since": s.Since, "until": s.Until} {
		if !at.IsZero() {
			query.Set(name, strconv.FormatInt(max(at.UnixMilli(), 0), 10))
		}
	}
	return query
}

// ParseCondition reads one as Query writes it.
func ParseCondition(text string) (queue.Condition, error) {
	name, value, hasValue := strings.Cut(text, "=")
	name, err := url.PathUnescape(name)
	if name == "" || err != nil {
		return queue.Condition{}, fmt.Errorf("%s is neither name=value nor a name", names.Quote(text))
	}
	return queue.Condition{Name: name, Value: value, AnyValue: !hasValue}, nil
}

// ParseSearch undoes Query.
func ParseSearch(query url.Values) (s Search, err error) {
	if query.Has("key") {
		s.Key = new(query.Get("key"))
	}
	if count := len(query["property"]); count > maxSearchConditions {
		return s, fmt.Errorf("a search has at most %d properties, not %d", maxSearchConditions, count)
	}
	for _, text := range query["property"] {
		c, err := ParseCondition(text)
		if err != nil {
			return s, err
		}
		s.Conditions = append(s.Conditions, c)
	}
	for name, at := range map[string]*time.Time{"since": &s.Since, "until": &s.Until} {
		if millis, err := strconv.ParseUint(query.Get(name), 10, 63); err == nil {
			*at = time.UnixMilli(int64(millis))
		} else if query.Has(name) {
			return s, fmt.Errorf("%s must be in Unix milliseconds, not %s", name, names.Quote(query.Get(name)))
		}
	}
	if !s.Since.IsZero() && !s.Until.IsZero() && s.Until.Before(s.Since) {
		return s, fmt.Errorf("the search ends (%v) before it begins (%v)", s.Until.UTC().Format(time.RFC3339), s.Since.UTC().Format(time.RFC3339))
	}
	return s, nil
}

// Follow makes a scan's calls, until the end or a limit of messages, which is zero for none.
func Follow(query url.Values, limit int64, call func(url.Values) (Page, error), each func(Page) error) error {
	for left := limit; ; {
		if limit > 0 {
			query.Set("limit", strconv.FormatInt(left, 10))
		}
		page, err := call(query)
		if err == nil {
			err = each(page)
		}
		if left -= int64(len(page.Found)) + page.Returned; err != nil || page.Next == "" || limit > 0 && left <= 0 {
			return err
		}
		query.Set("next", page.Next)
	}
}
