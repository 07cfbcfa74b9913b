package server

import (
	"net"
	"slices"

	"github.com/varve-io/varve/internal/clash"
)

// checkExposure runs before any port is bound, so that a refused server was never open.
func (p Process) checkExposure(role traits) error {
	addresses := append([]flagged{
		{"--listen-addr", p.Addresses.Listen}, {"--pulsar-addr", p.Addresses.Pulsar}, {"--http-addr", p.Addresses.HTTP}, {"--grpc-addr", p.Addresses.GRPC},
	}, role.etcd...)
	i := slices.IndexFunc(addresses, func(address flagged) bool { return address.value != "" && beyondLoopback(address.value) })
	if i < 0 {
		return nil
	}
	s, exposed := p.Security, addresses[i].flag+" "+addresses[i].value
	var remedy string
	switch {
	case !role.hasClients && !s.HasTLS():
		remedy = "turn on mutual TLS with --tls-cert, --tls-key and --tls-ca"
	case role.hasClients && !s.authenticates():
		remedy = "turn on authentication with --auth-token-secret, --auth-token-public-key, --auth-token-jwks, --auth-passwords or --auth-client-ca"
	case slices.Contains(s.Superusers, s.Auth.AnonymousRole):
		remedy = "take the --auth-anonymous-role out of --superusers"
	}
	if remedy != "" && !s.Insecure {
		return clash.Errorf("%s is beyond loopback, and anybody who reaches it could read and delete everything; %s, or accept that with --insecure", exposed, remedy)
	}
	if s.authenticates() && (!s.HasTLS() || s.AllowPlaintext) {
		p.Logger.Warn("tokens and passwords can be read on the network: this server takes connections without TLS beyond loopback", "address", exposed)
	}
	return nil
}

// beyondLoopback resolves a name as Listen does, which is left to report one that it cannot.
func beyondLoopback(address string) bool {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	return err == nil && !resolved.IP.IsLoopback()
}
