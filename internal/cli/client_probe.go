package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	probeProtocolVersion = 20
	maxProbeReplyBytes   = 64 << 10
	// probeGrace is how much slower than the first an address may be, and still be used.
	probeGrace = 500 * time.Millisecond
)

// credentialsError is a server's refusal of a CONNECT for who it came from.
type credentialsError struct{ error }

func (e credentialsError) Unwrap() error { return e.error }

// probe connects once by itself, since the client hides why it cannot and retries for 30 s. It gives the addresses that
// answer before ctx ends, so that the client wastes no time on the others. A server that says it is starting passes.
func (a *access) probe(ctx context.Context, server endpoint) (endpoint, error) {
	return server.thoseThatAnswer(ctx, probeGrace, a.probeOne)
}

func (a *access) probeAgain(ctx context.Context, server endpoint) error {
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, silence(server, dialTimeout))
	defer cancel()
	_, err := a.probe(ctx, server)
	return err
}

func (a *access) probeOne(ctx context.Context, server endpoint) error {
	token, err := a.token()
	if err != nil {
		return err
	}
	socket, err := a.dial(ctx, server)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()

	reply, err := greet(socket, token)
	switch failure := reply.GetFailure(); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return context.Cause(ctx)
	case errors.Is(err, pulsarwire.ErrMalformed):
		return coded(exitUnreachable, fmt.Errorf("%v does not answer as a Pulsar port does; check the port and the scheme of --url", server))
	case err != nil:
		return unreachable(server, err)
	case failure.GetCode() == pulsarpb.Code_CODE_AUTHENTICATION:
		return credentialsError{a.refused(server, failure.GetReason())}
	case failure != nil && failure.GetCode() != pulsarpb.Code_CODE_NOT_READY:
		return fmt.Errorf("%v refused the connection: %s", server, printable(failure.GetReason()))
	}
	return nil
}

// dial gives a connection to one server, which is good until ctx ends.
func (a *access) dial(ctx context.Context, server endpoint) (net.Conn, error) {
	dialer := &net.Dialer{}
	dial := dialer.DialContext
	if server.hasTLS() {
		dial = (&tls.Dialer{NetDialer: dialer, Config: a.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", server.address)
	if err != nil {
		if deadline, limited := ctx.Deadline(); limited && !time.Now().Before(deadline) {
			<-ctx.Done() // The dialer has a timer of its own, which may be first.
		}
		return nil, cmp.Or(context.Cause(ctx), unreachable(server, err))
	}
	context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })
	return socket, nil
}

func greet(socket net.Conn, token string) (*pulsarpb.Command, error) {
	hello := &pulsarpb.Connect{ClientVersion: new("varve " + version()), ProtocolVersion: new(int32(probeProtocolVersion))}
	if token != "" {
		hello.AuthMethod, hello.AuthData = new(auth.Token), []byte(token)
	}
	if _, err := socket.Write(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: hello}, 0)); err != nil {
		return nil, err
	}
	reader := pulsarwire.NewReader(socket)
	sizes, err := reader.Next(maxProbeReplyBytes)
	if err != nil {
		return nil, err
	}
	return reader.Command(sizes)
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
