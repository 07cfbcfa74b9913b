package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// protocol is one of the two ways to a server.
type protocol struct{ flag, plain, secured, defaultAddr string }

var (
	pulsarProtocol = protocol{"--url", "pulsar", "pulsar+ssl", defaultPulsarAddr}
	adminProtocol  = protocol{"--admin-url", "http", "https", defaultHTTPAddr}
)

func (p protocol) scheme(withTLS bool) string {
	if withTLS {
		return p.secured
	}
	return p.plain
}

// endpoint is a server's URL. Its scheme is empty until it is given or settled.
type endpoint struct {
	protocol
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

// urlValue takes a URL of the protocol, or a bare host:port.
func urlValue(target *endpoint, p protocol) value[endpoint] {
	*target = endpoint{protocol: p, address: p.defaultAddr}
	_, defaultPort, _ := net.SplitHostPort(p.defaultAddr)
	return value[endpoint]{target, "url", func(text string) (endpoint, error) {
		full := text
		if !strings.Contains(full, "://") {
			full = "//" + full
		}
		parsed, err := url.Parse(full)
		if err != nil || parsed.Scheme != "" && parsed.Scheme != p.plain && parsed.Scheme != p.secured ||
			parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" {
			return endpoint{}, fmt.Errorf("%s is not of the form %s://host:port or %s://host:port", names.Quote(text), p.plain, p.secured)
		}
		return endpoint{p, parsed.Scheme, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort))}, nil
	}, endpoint.String}
}
