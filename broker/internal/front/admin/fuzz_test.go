package admin

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// FuzzRequest takes a request as far as it goes without a service.
func FuzzRequest(f *testing.F) {
	table := newRouter(routes{}.table())
	const topic = v2 + "/persistent/a/b/t-partition-1"
	f.Add(topic+"/subscription/s%2525/resetcursor?limit=5&in=a/b", `{"ledgerId":1,"entryId":0,"batchIndex":2,"partitionIndex":1}`)
	f.Add(topic+"/subscription/s/expireMessages/5", `{"partitions":4,"properties":{"a":"b"}}`)
	f.Add("/admin/v3/transactions/abortTransaction/1/2", "4")
	f.Fuzz(func(t *testing.T, target, body string) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		frugal.Check(t, len(target)+len(body), 0, func() {
			c := call{Request: &http.Request{Method: http.MethodPost, URL: parsed}, body: []byte(body)}
			found, sent, err := table.find(c.Request)
			if err != nil {
				return
			}
			if found.setPathValues(c.Request, sent); c.readNames(found.parts, sent) != nil {
				return
			}
			if again, err := names.ParseTopic(c.topic.String()); c.topic.Local != "" && (again != c.topic || err != nil) {
				t.Fatalf("%#v is no topic: %v", c.topic, err)
			} else if again := unescapeSubscription(names.EscapeSubscription(c.subscription)); again != c.subscription {
				t.Fatalf("subscription %q reaches another broker as %q", c.subscription, again)
			}
			if at, err := c.position(); err == nil && at.start(at.excludes()).ID == nil {
				t.Fatal("a position has no id")
			} else if count, _, err := c.wantedPartitions(); err == nil && count == 0 {
				t.Fatal("there are no partitions")
			} else if page, err := c.browse(); err == nil && (page.Offset < 0 || page.Limit < 1 || page.Limit > maxPage) {
				t.Fatalf("the page is %+v", page)
			} else if start, err := c.firstToKeep(); err == nil && start.Time.UnixMilli() < 0 {
				t.Fatalf("it expires up to %v", start.Time)
			}
			_, _ = c.txnID()
			withoutProperties(c.body)
		})
	})
}

func TestLargeBodiesShareABound(t *testing.T) {
	large := budget.NewPool(1)
	read := func(bytes int) (int64, error) {
		c := call{Request: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat(" ", bytes)))}
		return c.readBody(httptest.NewRecorder(), 1<<20, large)
	}
	held, firstErr := read(1 << 20)
	_, secondErr := read(maxBodyBytes + 1)
	_, smallErr := read(maxBodyBytes)
	large.Release(held)
	if _, laterErr := read(1 << 20); statusOf(secondErr) != http.StatusTooManyRequests || errors.Join(firstErr, smallErr, laterErr) != nil {
		t.Fatal(firstErr, secondErr, smallErr, laterErr)
	}
}
