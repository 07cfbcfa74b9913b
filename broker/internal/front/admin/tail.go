package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/queuewire"
)

// maxTailed bounds the partitions whose ends one call reads.
const maxTailed = 64

func (rs routes) tailRoutes() []route {
	return []route{{
		pattern: "GET " + topicPath + "/tail", needs: service.Consume, summary: "Get a topic's last messages, and with next only those that have come since",
		answer: persistentOnly(rs.tail), query: "limit next", gives: queuewire.Tail{},
	}}
}

// tail's token has an entry's number for each partition.
func (rs routes) tail(c call) (any, error) {
	count, err := rs.partitionsOf(c)
	limit, limitErr := c.count("limit")
	if err := cmp.Or(err, limitErr); err != nil {
		return nil, err
	} else if count > maxTailed {
		return nil, refuse(http.StatusMethodNotAllowed, "%v has more than %d partitions; name one of them, such as %s-partition-0", c.topic, maxTailed, c.topic.Local)
	}
	each, given := make([]queuewire.Tail, max(count, 1)), strings.Split(c.URL.Query().Get("next"), "_")
	var asking errgroup.Group
	asking.SetLimit(parallelTopics)
	for i := range each {
		name, token := c.topic, "0"
		if count > 0 {
			name = partitionOf(c.topic, i)
		}
		if i < len(given) {
			token = cmp.Or(given[i], token)
		}
		asking.Go(func() error {
			from, err := strconv.ParseUint(token, 10, 63)
			if err != nil {
				return errToken(token)
			}
			each[i], err = fanOut[queuewire.Tail]{here: loaded(rs, c, func(t *service.Topic) (queuewire.Tail, error) {
				tail, next, err := rs.service.Tail(c.Context(), t, entry.Number(from), limit)
				tail.Next = strconv.FormatInt(int64(next), 10)
				return tail, err
			})}.one(rs, c.withQuery(map[string]string{"next": token}), name)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	return mergeTails(each, int(min(cmp.Or(limit, service.MaxFound), service.MaxFound))), nil
}

func mergeTails(each []queuewire.Tail, limit int) queuewire.Tail {
	all, tokens := queuewire.Tail{Found: []queuewire.Found{}}, make([]string, len(each))
	for i, tail := range each {
		all.Found, all.Skips, tokens[i] = append(all.Found, tail.Found...), all.Skips || tail.Skips, tail.Next
	}
	slices.SortStableFunc(all.Found, func(a, b queuewire.Found) int { return cmp.Compare(a.StoredMillis, b.StoredMillis) })
	excess := max(len(all.Found)-limit, 0)
	all.Found, all.Skips, all.Next = all.Found[excess:], all.Skips || excess > 0, strings.Join(tokens, "_")
	return all
}
