package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
)

const browseRounds = 21

// runBrowse times the calls behind the console's lists. The first finds nothing in memory, and reads every topic from etcd.
func runBrowse(ctx context.Context, t *trial) (r report, err error) {
	table := markdown.Table{Title: fmt.Sprintf("The console's calls, among %d topics", t.idleTopics), Header: []string{"call", "median ms", "slowest ms"}}
	err = t.withStandalone(ctx, "data", []string{"--log-level=warn"}, func(ctx context.Context, s standalone) error {
		making, makingCtx := errgroup.WithContext(ctx)
		making.SetLimit(64)
		for _, name := range numbered("idle", t.idleTopics) {
			making.Go(func() error {
				_, err := s.api.Call(makingCtx, http.MethodPut, "/admin/v2/persistent/public/default/"+name, "")
				return err
			})
		}
		if err := making.Wait(); err != nil {
			return err
		}
		const page = "/varve/topics?activity=true"
		for _, call := range []struct {
			name, path   string
			rounds, rows int
		}{
			{"the first page, at first", page, 1, t.idleTopics},
			{"the last page", fmt.Sprint(page, "&offset=", t.idleTopics-1), browseRounds, t.idleTopics},
			{"a search", page + "&search=absent", browseRounds, 0},
			{"the namespaces", "/varve/namespaces", browseRounds, 1},
			{"who is behind", "/varve/behind", browseRounds, 0},
		} {
			var millis []float64
			slowest := 0.0
			for range call.rounds {
				var answer struct{ Total int }
				began := time.Now()
				if err := s.api.Get(ctx, call.path, &answer); err != nil {
					return err
				} else if answer.Total != call.rows {
					return fmt.Errorf("%s counts %d rows, not %d", call.path, answer.Total, call.rows)
				}
				millis = append(millis, 1000*time.Since(began).Seconds())
				slowest = max(slowest, millis[len(millis)-1])
			}
			table.Add(numbers(call.name, stats.Median(millis), slowest)...)
		}
		return nil
	})
	return report{tables: []markdown.Table{table}}, err
}
