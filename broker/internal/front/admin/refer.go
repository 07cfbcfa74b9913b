package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

const (
	// relayedHeader gets a value at each relay, so that brokers which disagree cannot go round for ever.
	relayedHeader = "Varve-Relayed"
	maxRelays     = 4
	// maxLookups bounds how often a call starts again because its topic has just moved.
	maxLookups = 4
)

// byOwner calls here if this broker owns a topic, and otherwise there, with the HTTP address of the one to ask.
func byOwner[T any](rs routes, c call, topic names.Topic, here func() (T, error), there func(address string) (T, error)) (result T, err error) {
	for range maxLookups {
		var owner service.Owner
		if owner, err = rs.service.Lookup(c.Context(), c.who, topic); err != nil {
			return result, err
		}
		if !owner.Self {
			return there(owner.HTTP)
		}
		if result, err = here(); !service.IsPassing(err) {
			break
		}
	}
	return result, err
}

// atOwner is for a call that only a topic's owner can answer.
func (rs routes) atOwner(c call, topic names.Topic, answer func() (any, error)) (any, error) {
	return byOwner(rs, c, topic, answer, func(address string) (any, error) { return rs.referTo(c, address), nil })
}

// partitionsOf is zero for a plain topic. It fails for one that does not exist.
func (rs routes) partitionsOf(c call) (uint32, error) {
	shape, err := rs.service.Describe(c.Context(), c.who, c.topic)
	if err == nil && !shape.Exists {
		err = refusal.New(refusal.NotFound, "%v does not exist", c.topic)
	}
	return shape.Partitions, err
}

// loaded turns work on a loaded topic into work on its name.
func loaded[T any](rs routes, c call, use func(*service.Topic) (T, error)) func(names.Topic) (T, error) {
	return func(topic names.Topic) (result T, err error) {
		err = rs.service.WithTopic(c.Context(), c.who, service.Request{Action: c.needs, Target: policy.Target(topic), Subscription: c.subscription}, false, func(t *service.Topic) (err error) {
			result, err = use(t)
			return err
		})
		return result, err
	}
}

// onPlain answers at the owner of a plain topic or a partition, and refuses a partitioned topic with the given status.
func (rs routes) onPlain(c call, ifPartitioned int, use func(*service.Topic) (any, error)) (any, error) {
	if count, err := rs.partitionsOf(c); err != nil {
		return nil, err
	} else if count > 0 {
		return nil, refuse(ifPartitioned, "%v has %d partitions; name one of them, such as %s-partition-0", c.topic, count, c.topic.Local)
	}
	return rs.atOwner(c, c.topic, func() (any, error) { return loaded(rs, c, use)(c.topic) })
}

// referTo answers a call by way of the broker at an HTTP address. A client that
// will not follow a redirect may ask for a relay.
func (rs routes) referTo(c call, address string) http.Handler {
	if rs.Relay || c.flag("relay") {
		return rs.relayTo(c, address)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", c.scheme()+address+r.URL.RequestURI())
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
}

func (rs routes) relayTo(c call, address string) http.Handler {
	relay := &httputil.ReverseProxy{
		Transport: rs.peers, ErrorLog: slog.NewLogLogger(rs.Logger.Handler(), slog.LevelDebug),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: address})
			rs.vouch(c, r.Out.Header)
			r.Out.Header.Del("Origin") // It has been checked here, and is not the other broker's.
			r.Out.Header.Add(relayedHeader, "1")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			respond(w, nil, fmt.Errorf("cannot pass the call on to %s: %w", address, err))
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.Header.Values(relayedHeader)) >= maxRelays {
			respond(w, nil, errors.New("the topic keeps changing hands"))
			return
		}
		relay.ServeHTTP(impatient{w}, r)
	})
}
