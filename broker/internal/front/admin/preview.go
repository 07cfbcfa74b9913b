package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/preview"
)

// previewRoutes change nothing.
func (rs routes) previewRoutes() (table []route) {
	for _, at := range []struct {
		path, what string
		needs      service.Action
	}{
		{"cluster", "the cluster", service.Operate},
		{"tenants/{tenant}", "a tenant", service.Administer},
		{"namespaces/{tenant}/{namespace}", "a namespace", service.Look},
		{"{domain}/{tenant}/{namespace}/{topic}", "a topic", service.Look},
	} {
		table = append(table, route{
			pattern: "GET /varve/preview/" + at.path, needs: at.needs, summary: "Say what a change to " + at.what + " would take",
			answer: rs.preview, query: preview.Parameters, gives: preview.Effect{},
		})
	}
	return append(table, route{
		pattern: "GET " + topicPath + "/preview", needs: service.Look, summary: "Say what one topic would lose by a change at a depth from the cluster, which is 0",
		answer: rs.previewAtDepth, query: preview.Parameters + " depth", gives: preview.Topic{},
	})
}

func (c call) change() (preview.Change, error) {
	change, err := preview.Parse(c.URL.Query())
	if err != nil {
		return change, refusal.New(refusal.Invalid, "%v", err)
	}
	return change, nil
}

func (rs routes) preview(c call) (any, error) {
	change, err := c.change()
	if err != nil {
		return nil, err
	}
	topics, effect, err := rs.service.PlanPreview(c.Context(), c.who, c.target(), &change)
	if err != nil {
		return nil, err
	}
	query := change.Query()
	query.Set("depth", strconv.Itoa(len(c.target().Lineage())-1))
	each := c.as(http.MethodGet, "preview")
	each.URL = &url.URL{RawQuery: query.Encode()}
	here := loaded(rs, c, func(t *service.Topic) (preview.Topic, error) {
		return rs.service.Preview(c.Context(), t, c.target(), change)
	})

	var (
		mu     sync.Mutex
		absent []error
	)
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(parallelTopics)
	for i := 0; i < len(topics) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			found, err := fanOut[preview.Topic]{here: here}.one(rs, each, topics[i])
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				effect.Add(found)
			case statusOf(err) == http.StatusNotFound:
				absent = append(absent, err)
			default:
				return fmt.Errorf("%v: %w", topics[i], err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	} else if c.topic.Local != "" && len(absent) == len(topics) {
		return nil, absent[0]
	}
	effect.Finish()
	return effect, c.Context().Err()
}

func (rs routes) previewAtDepth(c call) (any, error) {
	change, err := c.change()
	if err != nil {
		return nil, err
	}
	depth, err := c.count("depth")
	lineage := c.target().Lineage()
	if err != nil || depth >= int64(len(lineage)) {
		return nil, refusal.New(refusal.Invalid, "depth must be from 0 to %d", len(lineage)-1)
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) { return rs.service.Preview(c.Context(), t, lineage[depth], change) })
}
