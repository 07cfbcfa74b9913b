// Package admin serves Pulsar's admin routes. It translates requests into calls on
// the service, and decides nothing.
package admin

import (
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

const maxBodyBytes = 64 << 10

// statuses is the one place where errors become HTTP's, as Pulsar chooses them.
var statuses = map[refusal.Kind]int{
	refusal.Unavailable:  http.StatusServiceUnavailable,
	refusal.InvalidName:  http.StatusPreconditionFailed,
	refusal.Invalid:      http.StatusNotAcceptable,
	refusal.NotFound:     http.StatusNotFound,
	refusal.Exists:       http.StatusConflict,
	refusal.Unsupported:  http.StatusNotImplemented,
	refusal.ProducerBusy: http.StatusPreconditionFailed,
	refusal.ConsumerBusy: http.StatusPreconditionFailed,

	refusal.NoSubscription: http.StatusNotFound,
	refusal.InUse:          http.StatusPreconditionFailed,
	refusal.ProducerFenced: http.StatusPreconditionFailed,
	refusal.Terminated:     http.StatusMethodNotAllowed,
	refusal.KeysTaken:      http.StatusPreconditionFailed,
}

// Config is what the routes work with.
type Config struct {
	Service *service.Service
	// Relay passes a call on to the broker that must answer it, in place of a redirect.
	Relay  bool
	Logger *slog.Logger
}

// NewHandler answers every path: those it does not know with a reason.
func NewHandler(config Config) http.Handler {
	const topic = "/admin/v2/persistent/{tenant}/{namespace}/{topic}"
	svc := config.Service
	routes := routes{svc, newReferrer(config)}
	mux := http.NewServeMux()
	mux.Handle("PUT "+topic, topicRoute(routes.create))
	mux.Handle("PUT "+topic+"/partitions", topicRoute(routes.createPartitioned))
	mux.Handle("GET "+topic+"/partitions", topicRoute(routes.partitions))
	mux.Handle("PUT "+topic+"/unload", routes.atOwner(routes.unload))
	mux.Handle("GET /lookup/v2/topic/persistent/{tenant}/{namespace}/{topic}", topicRoute(routes.lookup))
	mux.HandleFunc("GET /varve/cluster", func(w http.ResponseWriter, r *http.Request) {
		status, err := svc.ClusterStatus(r.Context(), service.Principal{Address: r.RemoteAddr})
		respond(w, status, err)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		respond(w, nil, refusal.New(refusal.NotFound, "this server has no route %s", names.Quote(r.Method+" "+r.URL.Path)))
	})
	return mux
}

// topicRoute returns the body of its reply, or nil for none, or an http.Handler to answer instead.
type topicRoute func(r *http.Request, who service.Principal, topic names.Topic) (any, error)

func (route topicRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	topic, err := names.NewTopic(r.PathValue("tenant"), r.PathValue("namespace"), r.PathValue("topic"))
	if err != nil {
		respond(w, nil, refusal.New(refusal.InvalidName, "%v", err))
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	body, err := route(r, service.Principal{Address: r.RemoteAddr}, topic)
	if instead, ok := body.(http.Handler); ok && err == nil {
		instead.ServeHTTP(w, r)
		return
	}
	respond(w, body, err)
}

func respond(w http.ResponseWriter, body any, err error) {
	status := http.StatusOK
	if err != nil {
		status, body = statuses[refusal.KindOf(err)], map[string]string{"reason": err.Error()}
	} else if body == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

type routes struct {
	service *service.Service
	// referTo answers a call by way of the broker at an HTTP address.
	referTo func(address string) http.Handler
}

var errProperties = refusal.New(refusal.Unsupported, "this server does not support topic properties")

func (rs routes) create(r *http.Request, who service.Principal, topic names.Topic) (any, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	// Clients send nothing, 0, or the topic's properties.
	var properties map[string]any
	if json.Unmarshal(body, &properties) == nil && len(properties) > 0 {
		return nil, errProperties
	}
	return nil, rs.service.CreateTopic(r.Context(), who, topic, 0)
}

func (rs routes) createPartitioned(r *http.Request, who service.Principal, topic names.Topic) (any, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	var wanted struct {
		Partitions uint32
		Properties map[string]string
	}
	if json.Unmarshal(body, &wanted.Partitions) != nil && json.Unmarshal(body, &wanted) != nil || wanted.Partitions == 0 {
		return nil, refusal.New(refusal.Invalid, "the body must be a number of partitions from 1 to %d, not %s", service.MaxPartitions, names.Quote(string(body)))
	}
	if len(wanted.Properties) > 0 {
		return nil, errProperties
	}
	return nil, rs.service.CreateTopic(r.Context(), who, topic, wanted.Partitions)
}

func (rs routes) partitions(r *http.Request, who service.Principal, topic names.Topic) (any, error) {
	shape, err := rs.service.Describe(r.Context(), who, topic)
	if err == nil && !shape.Exists && r.URL.Query().Get("checkAllowAutoCreation") != "true" {
		err = refusal.New(refusal.NotFound, "%v does not exist", topic)
	}
	return map[string]uint32{"partitions": shape.Partitions}, err
}

func (rs routes) lookup(r *http.Request, who service.Principal, topic names.Topic) (any, error) {
	owner, err := rs.service.Lookup(r.Context(), who, topic)
	if owner.Ask {
		return rs.referTo(owner.HTTP), nil
	}
	if _, port, _ := net.SplitHostPort(owner.Pulsar); owner.Sole {
		owner.Pulsar, owner.HTTP = net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), port), r.Host
	}
	return map[string]string{"brokerUrl": "pulsar://" + owner.Pulsar, "httpUrl": "http://" + owner.HTTP}, err
}

func (rs routes) unload(r *http.Request, who service.Principal, topic names.Topic) (any, error) {
	return nil, rs.service.Unload(r.Context(), who, topic)
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "cannot read a body of at most %d bytes: %v", maxBodyBytes, err)
	}
	return body, nil
}
