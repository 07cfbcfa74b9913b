package admin

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
)

// peerPatience keeps a broker that hangs from taking a view of the whole cluster with it.
const peerPatience = 5 * time.Second

// askOthers makes a GET of every other broker. It gives the answers that came, and why the rest did not.
func askOthers[T any](rs routes, c call, path string, query url.Values) (answers []T, failures []error, err error) {
	addresses, err := rs.service.Peers(c.Context(), c.who)
	ctx, cancel := context.WithTimeout(c.Context(), peerPatience)
	defer cancel()
	c = c.as(http.MethodGet, "")
	c.Request = c.WithContext(ctx)
	each, errs := make([]T, len(addresses)), make([]error, len(addresses))
	var asking errgroup.Group
	asking.SetLimit(parallelTopics)
	for i, address := range addresses {
		asking.Go(func() error {
			each[i], errs[i] = askBroker[T](rs, c, address, path+"?"+query.Encode())
			return nil
		})
	}
	_ = asking.Wait()
	for i := range addresses {
		if errs[i] == nil {
			answers = append(answers, each[i])
		} else {
			failures = append(failures, errs[i])
		}
	}
	return answers, failures, err
}

// uncounted names no address, since any role may be told.
func uncounted(failures []error) []string {
	if len(failures) == 0 {
		return []string{}
	}
	return []string{"Not every broker has answered, so some topics are not counted."}
}
