package auth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/varve-io/varve/internal/names"
)

// MaxTokenBytes leaves room for an identity provider's long lists of groups.
const MaxTokenBytes = 32 << 10

var (
	errMalformedToken = errors.New("the token is not a well-formed JWT")
	errSignature      = errors.New("the token is not signed by a trusted key")
)

// TokenRules are what a token must say. An empty Issuer or Audience is not checked.
type TokenRules struct {
	Issuer, Audience string
	// RoleClaim is "sub" if it is empty.
	RoleClaim string
}

func (r TokenRules) roleClaim() string { return cmp.Or(r.RoleClaim, "sub") }

// Sign makes a token that meets the rules. With a lifetime of zero it never expires.
func (r TokenRules) Sign(key Key, role string, lifetime time.Duration) (string, error) {
	if err := names.CheckText("role", role); err != nil {
		return "", err
	}
	if slices.Contains([]string{"iss", "aud", "exp", "nbf", "iat"}, r.RoleClaim) {
		return "", fmt.Errorf("the claim %s has a meaning of its own, and cannot hold the role", r.RoleClaim)
	}
	now := time.Now()
	claims := jwt.MapClaims{r.roleClaim(): role, "iat": now.Unix()}
	if lifetime != 0 {
		claims["exp"] = now.Add(lifetime).Unix()
	}
	if r.Issuer != "" {
		claims["iss"] = r.Issuer
	}
	if r.Audience != "" {
		claims["aud"] = r.Audience
	}
	return jwt.NewWithClaims(jwt.GetSigningMethod(key.algorithms[0]), claims).SignedString(key.signing)
}

// JWT is a token that has been decoded, and not verified.
type JWT struct {
	Header map[string]any
	Claims jwt.MapClaims
	text   string
}

// DecodeToken ignores white space around the token.
func DecodeToken(data []byte) (JWT, error) {
	if len(data) > MaxTokenBytes {
		return JWT{}, fmt.Errorf("the token is longer than %d bytes", MaxTokenBytes)
	}
	t := JWT{Claims: jwt.MapClaims{}, text: strings.TrimSpace(string(data))}
	if t.text == "" {
		return JWT{}, errors.New("the token is empty")
	}
	// The library's errors can quote their input, so none is passed on.
	token, _, err := newParser().ParseUnverified(t.text, t.Claims)
	if errors.Is(err, jwt.ErrTokenUnverifiable) {
		return JWT{}, errors.New("the token names no algorithm that is known")
	} else if err != nil {
		return JWT{}, errMalformedToken
	}
	t.Header = token.Header
	return t, nil
}

// Without json.Number, the library takes an exp of 0 for none.
func newParser(options ...jwt.ParserOption) *jwt.Parser {
	return jwt.NewParser(append(options, jwt.WithJSONNumber())...)
}

func (t JWT) header(name string) string {
	value, _ := t.Header[name].(string)
	return value
}

// Verify returns whom a token proves, if one of the keys signed it.
func (r TokenRules) Verify(t JWT, keys []Key) (Identity, error) {
	if _, demands := t.Header["crit"]; demands {
		return Identity{}, errors.New("the token has critical extensions, which are not supported")
	}
	var fitting jwt.VerificationKeySet
	algorithm, id := t.header("alg"), t.header("kid")
	for _, key := range keys {
		if slices.Contains(key.algorithms, algorithm) && (id == "" || key.id == "" || key.id == id) {
			fitting.Keys = append(fitting.Keys, key.verifying)
		}
	}
	if len(fitting.Keys) == 0 {
		// DecodeToken lets through only the names of real algorithms.
		return Identity{}, fmt.Errorf("%w: none fits its key id and its algorithm, %s", errSignature, algorithm)
	}
	options := []jwt.ParserOption{jwt.WithIssuer(r.Issuer)}
	if r.Audience != "" {
		options = append(options, jwt.WithAudience(r.Audience))
	}
	if _, err := newParser(options...).Parse(t.text, func(*jwt.Token) (any, error) { return fitting, nil }); err != nil {
		return Identity{}, r.explain(t, err)
	}

	claim := t.Claims[r.roleClaim()]
	if list, ok := claim.([]any); ok && len(list) > 0 {
		claim = list[0] // As Pulsar does.
	}
	role, ok := claim.(string)
	if !ok {
		return Identity{}, fmt.Errorf("the token has no role in its %s claim", names.Quote(r.roleClaim()))
	}
	identity := Identity{Role: role, Method: Token}
	if expires, _ := t.Claims.GetExpirationTime(); expires != nil {
		identity.Expires = expires.Time
	}
	return identity, names.CheckText("role", role)
}

func (r TokenRules) explain(t JWT, err error) error {
	missing := func(claim string) bool {
		return errors.Is(err, jwt.ErrTokenRequiredClaimMissing) && strings.Contains(err.Error(), claim+" claim")
	}
	switch {
	case errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return errSignature
	case errors.Is(err, jwt.ErrTokenExpired):
		at, _ := t.Claims.GetExpirationTime()
		return fmt.Errorf("the token expired at %s", at.UTC().Format(time.RFC3339))
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		at, _ := t.Claims.GetNotBefore()
		return fmt.Errorf("the token is not valid until %s", at.UTC().Format(time.RFC3339))
	case errors.Is(err, jwt.ErrTokenInvalidIssuer), missing("iss"):
		return fmt.Errorf("the token's issuer is not %s", names.Quote(r.Issuer))
	case errors.Is(err, jwt.ErrTokenInvalidAudience), missing("aud"):
		return fmt.Errorf("the token's audience does not include %s", names.Quote(r.Audience))
	}
	return errMalformedToken
}
