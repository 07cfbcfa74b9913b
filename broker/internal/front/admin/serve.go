package admin

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/policy"
)

// roleHeader is the role for which a member of the cluster passes a call on.
const roleHeader = "Varve-Role"

// serve asks who is calling before anything else, so that a stranger learns nothing.
func (rs routes) serve(router router, w http.ResponseWriter, r *http.Request) {
	who, _, err := rs.service.Authenticate(r.Context(), service.ClaimOf(r.Header.Get("Authorization"), r.Header.Get(roleHeader), r.TLS, r.RemoteAddr))
	if refusal.KindOf(err) == refusal.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if err != nil {
		respond(w, nil, err)
		return
	}
	found, sent, err := router.find(r)
	c := call{Request: r, who: who}
	if err == nil {
		found.setPathValues(r, sent)
		c.needs = found.needs
		err = c.readNames(found.parts, sent)
	}
	if err == nil {
		err = rs.service.Authorize(r.Context(), who, found.requestOf(c))
	}
	if err != nil {
		respond(w, nil, err)
		return
	}
	var body any
	held, err := c.readBody(w, cmp.Or(found.maxBodyBytes, maxBodyBytes), rs.largeBodies)
	defer rs.largeBodies.Release(held)
	if err == nil {
		body, err = found.answer(c)
	}
	recorded := &recorder{ResponseWriter: w, status: http.StatusOK}
	if instead, ok := body.(http.Handler); ok && err == nil {
		instead.ServeHTTP(recorded, r)
	} else {
		respond(recorded, body, err)
	}
	// A refusal has had its record, and a redirected call will have.
	if r.Method != http.MethodGet && recorded.status != http.StatusTemporaryRedirect && recorded.status != http.StatusForbidden {
		rs.audit(c, found, sent, recorded.status)
	}
}

func (r *route) requestOf(c call) service.Request {
	target := c.target()
	if r.creates && target.Level() == policy.Namespace {
		target = target.At(policy.Tenant)
	} else if r.creates {
		target = policy.Target{}
	}
	return service.Request{Action: r.needs, Target: target, Subscription: c.subscription}
}

// vouch lets a call on another broker go as this one's caller.
func (rs routes) vouch(c call, header http.Header) {
	if rs.MembersTLS && c.who.Role != "" {
		header.Del("Authorization")
		header.Set(roleHeader, url.QueryEscape(c.who.Role))
	} else if credentials := c.Header.Get("Authorization"); credentials != "" {
		header.Set("Authorization", credentials)
	}
}

type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
