package admin

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// Backlogs loads the topic, and gives the entries that each subscription has yet to acknowledge.
func (t Topic) Backlogs(ctx context.Context) (map[string]int64, error) {
	var stats struct {
		Subscriptions map[string]struct{ MsgBacklog int64 }
	}
	err := t.Get(ctx, t.path("stats"), &stats)
	backlogs := make(map[string]int64, len(stats.Subscriptions))
	for name, subscription := range stats.Subscriptions {
		backlogs[name] = subscription.MsgBacklog
	}
	return backlogs, err
}

// Seek moves a subscription to the first message that was stored at a time or later.
func (t Topic) Seek(ctx context.Context, subscription string, to time.Time) error {
	_, err := t.Call(ctx, http.MethodPost, t.path(fmt.Sprintf("subscription/%s/resetcursor/%d", subscription, to.UnixMilli())), "")
	return err
}

// Unsubscribe deletes a subscription, even if its consumer has yet to be seen to leave.
func (t Topic) Unsubscribe(ctx context.Context, subscription string) error {
	_, err := t.Call(ctx, http.MethodDelete, t.path("subscription/"+subscription+"?force=true"), "")
	return err
}
