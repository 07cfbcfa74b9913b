package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
)

const (
	urlFlag, adminURLFlag = "url", "admin-url"
	maxAddresses          = 100
)

// protocol is one of the two ways to a server.
type protocol struct{ flag, plain, secured, defaultAddr string }

var (
	pulsarProtocol = protocol{"--" + urlFlag, "pulsar", "pulsar+ssl", defaultPulsarAddr}
	adminProtocol  = protocol{"--" + adminURLFlag, "http", "https", defaultHTTPAddr}
)

func (p protocol) scheme(withTLS bool) string {
	if withTLS {
		return p.secured
	}
	return p.plain
}

// endpoint is the URL of a server, or of several of one cluster. Its scheme is empty until it is given or settled.
type endpoint struct {
	protocol
	// address has commas between several, as Pulsar's clients take them.
	chosen, address string
}

func (e endpoint) hasTLS() bool { return e.chosen == e.secured }

// settled gives a scheme to a bare address.
func (e endpoint) settled(withTLS bool) endpoint {
	e.chosen = cmp.Or(e.chosen, e.scheme(withTLS))
	return e
}

func (e endpoint) String() string {
	if e.chosen == "" {
		return e.address
	}
	return e.chosen + "://" + e.address
}

func (e endpoint) at(addresses ...string) endpoint {
	e.address = strings.Join(addresses, ",")
	return e
}

func (e endpoint) members() (each []endpoint) {
	for address := range strings.SplitSeq(e.address, ",") {
		each = append(each, e.at(address))
	}
	return each
}

func urlValue(target *endpoint, p protocol) flagvalue.Value[endpoint] {
	*target = endpoint{protocol: p, address: p.defaultAddr}
	return flagvalue.New(target, "urls", p.parse, endpoint.String)
}

// parse takes URLs of the protocol, or bare addresses, with commas between them. One's scheme holds for all.
func (p protocol) parse(text string) (endpoint, error) {
	_, defaultPort, _ := net.SplitHostPort(p.defaultAddr)
	items := strings.Split(text, ",")
	if len(items) > maxAddresses {
		return endpoint{}, fmt.Errorf("that is %d addresses; the most is %d", len(items), maxAddresses)
	}
	e := endpoint{protocol: p}
	var addresses []string
	for _, item := range items {
		full := strings.TrimSpace(item)
		if !strings.Contains(full, "://") {
			full = "//" + full
		}
		parsed, err := url.Parse(full)
		if err != nil || parsed.Scheme != "" && parsed.Scheme != p.plain && parsed.Scheme != p.secured || !isOnlyAnAddress(parsed) {
			return endpoint{}, fmt.Errorf("%s is not of the form %s://host:port or %s://host:port", names.Quote(item), p.plain, p.secured)
		} else if e.chosen = cmp.Or(e.chosen, parsed.Scheme); parsed.Scheme != "" && parsed.Scheme != e.chosen {
			return endpoint{}, fmt.Errorf("the list has both %s:// and %s://; use one of them", p.plain, p.secured)
		}
		if address := net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return e.at(addresses...), nil
}

var hostName = regexp.MustCompile(`^[\pL\pM\pN_.-]+$`)

// isOnlyAnAddress refuses what would be dropped, or could not be put in a URL again.
func isOnlyAnAddress(u *url.URL) bool {
	isHost := hostName.MatchString(u.Hostname()) || strings.HasPrefix(u.Host, "[") && net.ParseIP(u.Hostname()) != nil
	return isHost && u.User == nil && strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment == "" && (u.Port() == "" || flagvalue.CheckAddress(u.Host) == nil)
}

// thoseThatAnswer tries all its members at once. The others get only the grace once one has passed. try must end with its context.
func (e endpoint) thoseThatAnswer(ctx context.Context, grace time.Duration, try func(context.Context, endpoint) error) (endpoint, error) {
	members := e.members()
	if len(members) == 1 {
		return e, try(ctx, e)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failures, tried := make([]error, len(members)), make(chan int, len(members))
	for i, member := range members {
		go func() {
			failures[i] = try(ctx, member)
			tried <- i
		}()
	}
	var live []string
	for range members {
		if i := <-tried; failures[i] == nil {
			live = append(live, members[i].address)
			time.AfterFunc(grace, cancel)
		}
	}
	if len(live) > 0 {
		return e.at(live...), nil
	}
	for _, failure := range failures {
		if _, refused := errors.AsType[credentialsError](failure); refused {
			return e, failure
		}
	}
	return e, fmt.Errorf("none of the %d addresses can be used; the first: %w", len(members), failures[0])
}
