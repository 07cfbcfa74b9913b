package pulsar

import (
	"context"
	"crypto/tls"
	"io"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const relayDialTimeout = 5 * time.Second

// relayIfAsked returns nil if the client wants this broker. Otherwise it passes the
// connection on, byte for byte, to the broker named, and returns why that ended.
func (c *conn) relayIfAsked(connect *pulsarpb.Command, identity auth.Identity) error {
	wanted := strings.TrimPrefix(strings.TrimPrefix(connect.Connect.GetProxyTo(), "pulsar://"), "pulsar+ssl://")
	if wanted == "" {
		return nil
	}
	elsewhere, err := c.server.config.Service.IsOtherBroker(c.ctx, c.who, wanted)
	if err != nil {
		c.answer(noRequest, err)
		return err
	}
	if !elsewhere {
		return nil
	}
	dialling, cancel := context.WithTimeout(c.ctx, relayDialTimeout)
	owner, err := c.server.config.Dial(dialling, "tcp", wanted)
	if cancel(); err != nil {
		return err
	}
	// The owner keeps the client alive, and its hanging up ends the relay.
	c.health.relayed.Store(true)
	context.AfterFunc(c.ctx, func() { _ = owner.Close() })
	c.server.relays.Inc()
	defer c.server.relays.Dec()

	// Without the request in it, the owner cannot be made to relay again.
	connect.Connect.ProxyTo = nil
	if _, secured := owner.(*tls.Conn); secured && identity.Role != "" && identity.Method != auth.Token && identity.Method != auth.Basic {
		connect.Connect.OnBehalfOf = &identity.Role
	} else {
		c.health.expires.Store(nil) // The owner sees the same credentials, and has them refreshed.
	}
	if _, err := owner.Write(pulsarwire.AppendCommand(nil, connect, 0)); err != nil {
		return err
	}
	c.requests.Go(func() { c.cancel(pipe(c.socket, owner)) })
	return pipe(owner, io.MultiReader(c.reader.Unread(), c.socket))
}

// pipe never returns nil.
func pipe(to io.Writer, from io.Reader) error {
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	return io.EOF
}
