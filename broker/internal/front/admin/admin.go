// Package admin serves Pulsar's admin routes. It translates requests into calls on
// the service, and decides nothing.
package admin

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/budget"
)

// Config is what the routes work with.
type Config struct {
	Service *service.Service
	// Relay passes a call on to the broker that must answer it, in place of a redirect.
	Relay bool
	// Dial reaches another broker. MembersTLS says that it does so with a member's certificate.
	Dial       func(ctx context.Context, network, address string) (net.Conn, error)
	MembersTLS bool
	// Publish may be nil.
	Publish Publisher
	Version string
	Logger  *slog.Logger
}

type routes struct {
	Config
	service *service.Service
	// peers carries calls to the other brokers.
	peers       *http.Transport
	largeBodies *budget.Pool
}

// route is one row of the API. The router and the OpenAPI file both follow from it.
type route struct {
	// pattern is a method and a path. {domain} stands for persistent and non-persistent, and a last part of ... for any rest.
	pattern string
	// needs is checked against the narrowest of the tenant, namespace, topic and subscription in the path.
	needs   service.Action
	summary string
	answer  handler
	// query names its parameters, separated by spaces.
	query string
	// takes and gives are values of the bodies' types, or nil for none. Text is a plainText.
	takes, gives any
	// creates checks needs one level up, since what the path names does not exist yet.
	creates bool
	// audited puts the body and the {value} of a call that succeeds in the audit log. They can hold no secret.
	audited bool
	// maxBodyBytes is zero for the usual limit.
	maxBodyBytes int64
}

// handler returns the body of its reply, or nil for none, or an http.Handler to answer instead.
type handler func(call) (any, error)

// The prefixes of Pulsar's paths.
const (
	v2            = "/admin/v2"
	namespacePath = v2 + "/namespaces/{tenant}/{namespace}"
	domainPath    = v2 + "/{domain}/{tenant}/{namespace}"
	topicPath     = domainPath + "/{topic}"
)

func (rs routes) table() []route {
	return slices.Concat(
		rs.lookupRoutes(), rs.listRoutes(), rs.topicRoutes(), rs.statsRoutes(), rs.subscriptionRoutes(), rs.cursorRoutes(), rs.messageRoutes(), rs.offloadRoutes(),
		rs.tenantRoutes(), rs.namespaceRoutes(), rs.bundleRoutes(), rs.propertyRoutes(), rs.permissionRoutes(), rs.policyRoutes(), rs.ownPolicyRoutes(),
		rs.metastoreRoutes(), rs.backupRoutes(), rs.repairRoutes(), rs.compactionRoutes(), rs.transactionRoutes(), rs.schemaRoutes(), rs.queueRoutes(), rs.scanRoutes(),
		rs.previewRoutes(), rs.browseRoutes(), rs.behindRoutes(), rs.trafficRoutes(), rs.tailRoutes(), rs.publishRoutes(),
		rs.clusterRoutes(), rs.replicationRoutes(), rs.configurationRoutes(), rs.brokerRoutes(), rs.bookieRoutes(), rs.openAPIRoutes(), unsupportedRoutes(),
	)
}

// NewHandler answers every path: those it does not know with a reason.
func NewHandler(config Config) http.Handler {
	rs := routes{Config: config, service: config.Service, largeBodies: budget.NewPool(maxLargeBodiesBytes), peers: &http.Transport{
		DialContext: config.Dial, IdleConnTimeout: time.Minute, ResponseHeaderTimeout: time.Minute, MaxIdleConnsPerHost: parallelTopics,
	}}
	router := newRouter(rs.table())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { rs.serve(router, w, r) })
}
