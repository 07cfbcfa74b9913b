package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// catchUpFor is how long a refusal waits to hear from etcd that it is right.
const catchUpFor = 3 * time.Second

// Claim is what a client says of itself.
type Claim struct {
	auth.Credentials
	Address string
	// OnBehalfOf is a role that another broker has authenticated. It counts only with a member's certificate.
	OnBehalfOf string
}

// ClaimOf takes an Authorization header, and the escaped role that another broker speaks for, if any.
func ClaimOf(authorization, onBehalfOf string, state *tls.ConnectionState, address string) Claim {
	role, _ := url.QueryUnescape(onBehalfOf)
	claim := Claim{Credentials: auth.Credentials{TLS: state}, Address: address, OnBehalfOf: cmp.Or(role, onBehalfOf)}
	switch scheme, data, _ := strings.Cut(authorization, " "); strings.ToLower(scheme) {
	case "":
	case "basic":
		claim.Method = auth.Basic
		claim.Data, _ = base64.StdEncoding.DecodeString(data) // What is not base64 is a wrong password.
	default:
		// A token that lacks its scheme must not be quoted as the name of one.
		claim.Method, claim.Data = auth.Token, []byte(data)
	}
	return claim
}

// IsMember reports whether a connection is another broker's.
func (s *Service) IsMember(state *tls.ConnectionState) bool {
	return state != nil && s.config.IsMember != nil && s.config.IsMember(state)
}

// Authenticate audits a failure.
func (s *Service) Authenticate(ctx context.Context, claim Claim) (who Principal, identity auth.Identity, err error) {
	switch {
	case s.config.Authenticator == nil:
	case claim.OnBehalfOf == "":
		identity, err = s.config.Authenticator.Authenticate(ctx, claim.Credentials)
	case s.IsMember(claim.TLS):
		identity.Role, err = claim.OnBehalfOf, names.CheckText("role", claim.OnBehalfOf)
	default:
		err = fmt.Errorf("only a broker of this cluster may speak for %s", names.Quote(claim.OnBehalfOf))
	}
	if who.Address = claim.Address; errors.Is(err, auth.ErrBusy) {
		return who, auth.Identity{}, err
	} else if err != nil {
		return who, auth.Identity{}, s.Disown(who, err)
	}
	who.Role = identity.Role
	return who, identity, nil
}

// Disown audits and returns the refusal of a client that is not, or is no longer, who it says.
func (s *Service) Disown(who Principal, cause error) error {
	s.config.Audit.Refused(who, access.Unauthenticated, cause)
	return refusal.New(refusal.Unauthenticated, "authentication failed: %v", cause)
}

// Changed audits an admin call. It takes slog's keys and values.
func (s *Service) Changed(who Principal, what ...any) { s.config.Audit.Changed(who, what...) }

// Authorize is the one check of every front. It also fails if the target's tenant or namespace
// does not exist, though it says so of a namespace only to those who may use it.
func (s *Service) Authorize(ctx context.Context, who Principal, request Request) (err error) {
	if txn.IsReserved(names.Topic(request.Target)) {
		request, err = ofCoordinators(request)
	}
	if err := cmp.Or(err, s.config.Policies.Await(ctx)); err != nil {
		return err
	}
	if s.judge(who, request) == nil {
		return nil
	}
	// What it lacks may just have been stored through another broker.
	unsure := s.catchUpBriefly(ctx, request.Target)
	err = s.judge(who, request)
	if refusal.KindOf(err) == refusal.Forbidden {
		s.config.Audit.Refused(who, access.Forbidden, err, "action", request.Action.String(), "target", request.Target.String())
	} else if err != nil && unsure != nil {
		return unsure
	}
	return err
}

// catchUpBriefly does not ask while etcd is known to be away.
func (s *Service) catchUpBriefly(ctx context.Context, target policy.Target) error {
	if s.config.Locator.InDoubt() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpFor)
	defer cancel()
	return s.config.Policies.CatchUp(ctx, target)
}

func (s *Service) allow(ctx context.Context, who Principal, action Action, target policy.Target) error {
	return s.Authorize(ctx, who, Request{Action: action, Target: target})
}

func (s *Service) judge(who Principal, request Request) error {
	target := request.Target
	lacks := func(level policy.Level) bool {
		return target.Level() >= level && s.config.Policies.Scope(target.At(level)).Record == nil
	}
	switch {
	case lacks(policy.Tenant):
		return errNoTenant(target)
	case !s.config.Rules.Allows(who.Role, request):
		return errForbidden(who, request)
	case lacks(policy.Namespace):
		return errNoNamespace(target)
	}
	return nil
}

func errNoTenant(target policy.Target) error {
	return refusal.New(refusal.NoTenant, "tenant %s does not exist", target.Tenant)
}

func errNoNamespace(target policy.Target) error {
	return refusal.New(refusal.NoNamespace, "namespace %v does not exist", target.At(policy.Namespace))
}

func errForbidden(who Principal, request Request) error {
	wanted := map[Action]string{
		Look: "look at %v", Produce: "produce to %v", Consume: "consume from %v", Administer: "administer %v",
		access.Replicate: "replicate to %v", Create: "create or grow %v",
	}[request.Action]
	if wanted == "" {
		return refusal.New(refusal.Forbidden, "role %s may not change or see this, which takes a superuser", names.Quote(who.Role))
	}
	target := request.Target.String()
	if request.Target.Level() == policy.Tenant {
		target = "tenant " + target
	}
	if wanted = fmt.Sprintf(wanted, target); request.Action == Consume && request.Subscription != "" {
		wanted += " with subscription " + names.Quote(request.Subscription)
	}
	return refusal.New(refusal.Forbidden, "role %s may not %s", names.Quote(who.Role), wanted)
}

// Limits are those of the whole broker. It does not block.
func (s *Service) Limits() *policy.Effective {
	return s.config.Policies.Resolve(policy.Target{}).Effective
}
