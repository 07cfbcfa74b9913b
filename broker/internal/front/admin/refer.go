package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

const (
	// relayedHeader gets a value at each relay, so that brokers which disagree cannot go round for ever.
	relayedHeader = "Varve-Relayed"
	maxRelays     = 4
)

// atOwner is for a route that only the topic's owner can answer.
func (rs routes) atOwner(route topicRoute) topicRoute {
	return func(r *http.Request, who service.Principal, topic names.Topic) (any, error) {
		owner, err := rs.service.Lookup(r.Context(), who, topic)
		if err != nil || !owner.Self {
			return rs.referTo(owner.HTTP), err
		}
		return route(r, who, topic)
	}
}

func newReferrer(config Config) func(address string) http.Handler {
	if !config.Relay {
		return redirectTo
	}
	// The zero Transport uses no proxy.
	transport := &http.Transport{IdleConnTimeout: time.Minute, ResponseHeaderTimeout: time.Minute}
	return func(address string) http.Handler {
		relay := &httputil.ReverseProxy{
			Transport: transport, ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(&url.URL{Scheme: "http", Host: address})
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
			relay.ServeHTTP(w, r)
		})
	}
}

func redirectTo(address string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "http://"+address+r.URL.RequestURI())
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
}
