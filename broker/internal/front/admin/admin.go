// Package admin serves Pulsar's admin routes. It translates requests into calls on
// the service, and decides nothing.
package admin

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

// Config is what the routes work with.
type Config struct {
	Service *service.Service
	// Relay passes a call on to the broker that must answer it, in place of a redirect.
	Relay  bool
	Logger *slog.Logger
}

type routes struct {
	mux     *http.ServeMux
	service *service.Service
	relay   bool
	// peers carries calls to the other brokers.
	peers  *http.Transport
	logger *slog.Logger
}

// The prefixes of Pulsar's paths. {domain} stands for both persistent and non-persistent.
const (
	namespacePath = "/admin/v2/namespaces/{tenant}/{namespace}"
	domainPath    = "/admin/v2/{domain}/{tenant}/{namespace}"
	topicPath     = domainPath + "/{topic}"
)

// NewHandler answers every path: those it does not know with a reason.
func NewHandler(config Config) http.Handler {
	rs := routes{
		mux: http.NewServeMux(), service: config.Service, relay: config.Relay, logger: config.Logger,
		// The zero Transport uses no proxy.
		peers: &http.Transport{IdleConnTimeout: time.Minute, ResponseHeaderTimeout: time.Minute, MaxIdleConnsPerHost: parallelPartitions},
	}
	rs.addLookup()
	rs.addLists()
	rs.addTopics()
	rs.addStats()
	rs.addSubscriptions()
	rs.addCursors()
	rs.addMessages()
	rs.addPolicies()
	rs.handle("GET /varve/cluster", func(c call) (any, error) { return rs.service.ClusterStatus(c.Context(), c.who) })
	rs.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		respond(w, nil, refusal.New(refusal.NotFound, "this server has no route %s", names.Quote(r.Method+" "+r.URL.Path)))
	})
	return rs.mux
}
