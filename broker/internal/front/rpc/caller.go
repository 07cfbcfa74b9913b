package rpc

import (
	"context"
	"crypto/tls"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/varve-io/varve/broker/internal/service"
)

// The headers with which a broker passes a call on.
const (
	roleHeader = "varve-role"
	hopsHeader = "varve-hops"
)

// caller is who a call is from, as it was proved.
type caller struct {
	service.Principal
	expires time.Time
	// authorization and role are the headers as they came.
	authorization, role string
	tls                 *tls.ConnectionState
	hops                int
}

type callerKey struct{}

func (c *caller) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

func (s *Server) identify(ctx context.Context) (*caller, error) {
	header := func(name string) string { return append(metadata.ValueFromIncomingContext(ctx, name), "")[0] }
	from, _ := peer.FromContext(ctx)
	conn := from.AuthInfo.(*connection)
	c := &caller{authorization: header("authorization"), role: header(roleHeader), tls: conn.tls}
	c.hops, _ = strconv.Atoi(header(hopsHeader))
	who, identity, err := s.Service.Authenticate(ctx, service.ClaimOf(c.authorization, c.role, c.tls, from.Addr.String()))
	if c.Principal, c.expires = who, identity.Expires; err != nil {
		return nil, err
	}
	return c, conn.admit(s.Service, who)
}

// vouch lets a call on another broker go as this one's caller.
func (s *Server) vouch(ctx context.Context) context.Context {
	c := callerOf(ctx)
	headers := metadata.Pairs(hopsHeader, strconv.Itoa(max(c.hops, 0)+1))
	if s.MembersTLS && c.Role != "" {
		headers.Set(roleHeader, url.QueryEscape(c.Role))
	} else if c.authorization != "" {
		headers.Set("authorization", c.authorization)
	}
	return metadata.NewOutgoingContext(ctx, headers)
}
