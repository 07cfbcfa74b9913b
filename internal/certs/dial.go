package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"
)

// DialMember is for reaching the member at host:port. The result may be kept: it follows reloads.
func (s *Store) DialMember(address string) *tls.Config {
	host, _, _ := net.SplitHostPort(address)
	return &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: host,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.pair.Get(), nil },
		// RootCAs cannot change, so VerifyConnection does the same checks with the current authorities.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if host == "" {
				return fmt.Errorf("the address %q has no host to verify", address)
			}
			err := s.authorities.Get().members.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth, host)
			if err != nil {
				s.HandshakeFailed(address, err)
			}
			return err
		},
	}
}

// MemberCredentials are DialMember for gRPC, which retries a failed handshake in silence.
func (s *Store) MemberCredentials() credentials.TransportCredentials {
	return memberCredentials{credentials.NewTLS(nil), s}
}

type memberCredentials struct {
	credentials.TransportCredentials
	store *Store
}

func (c memberCredentials) Clone() credentials.TransportCredentials { return c }

func (c memberCredentials) ClientHandshake(ctx context.Context, address string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := credentials.NewTLS(c.store.DialMember(address)).ClientHandshake(ctx, address, socket)
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			c.store.HandshakeFailed(address, err)
		}
		return nil, nil, err
	}
	return alertedConn{conn, address, c.store}, info, nil
}

// alertedConn logs a server's refusal of our certificate, which TLS 1.3 brings after the handshake.
type alertedConn struct {
	net.Conn
	address string
	store   *Store
}

func (c alertedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if IsAlert(err) {
		c.store.HandshakeFailed(c.address, err)
	}
	return n, err
}

// IsAlert reports whether the other end gave up on TLS, and said why.
func IsAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}
