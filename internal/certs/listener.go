package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	handshakeTimeout = 10 * time.Second
	// Past maxHandshakes, new connections wait in the kernel's queue.
	maxHandshakes = 4096
	// handshakeRecord starts every TLS connection, and no Pulsar frame or HTTP request.
	handshakeRecord = 0x16
	lingerFor       = time.Second
	maxLingerBytes  = 64 << 10
)

var errPlaintext = errors.New("the peer does not use TLS, which this port requires")

// Port is how a listener treats its connections.
type Port struct {
	Config         *tls.Config
	AllowPlaintext bool
	// Refusal tells a peer without TLS, in the port's own protocol, why it is turned away.
	Refusal []byte
}

// Listen wraps a TCP listener. Accept gives a *tls.Conn whose handshake is done, or an untouched *net.TCPConn.
func (s *Store) Listen(inner net.Listener, port Port) net.Listener {
	l := &listener{Listener: inner, store: s, port: port, accepted: make(chan accepted)}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.workers.Go(l.acceptAll)
	return l
}

type listener struct {
	net.Listener
	store    *Store
	port     Port
	accepted chan accepted
	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close also drops the connections that have not been accepted yet.
func (l *listener) Close() error {
	l.stop()
	err := l.Listener.Close()
	l.workers.Wait()
	return err
}

func (l *listener) acceptAll() {
	slots := make(chan struct{}, maxHandshakes)
	for l.ctx.Err() == nil {
		socket, err := l.Listener.Accept()
		if err != nil {
			l.offer(accepted{err: err}) // Whoever takes it sets the pace of retries.
			continue
		}
		slots <- struct{}{}
		l.workers.Go(func() {
			defer func() { <-slots }()
			keep := context.AfterFunc(l.ctx, func() { _ = socket.Close() })
			conn := l.greet(socket.(*net.TCPConn))
			if !keep() || conn == nil || !l.offer(accepted{conn: conn}) {
				_ = socket.Close()
			}
		})
	}
}

func (l *listener) offer(next accepted) (taken bool) {
	select {
	case l.accepted <- next:
		return true
	case <-l.ctx.Done():
		return false
	}
}

// greet returns nil for a connection that is of no use.
func (l *listener) greet(socket *net.TCPConn) net.Conn {
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	first, err := peek(socket)
	if err != nil {
		return nil // One that says nothing is a check that the port is open.
	}
	var conn net.Conn = socket
	var refusal []byte
	if first == handshakeRecord {
		secured := tls.Server(socket, l.port.Config)
		conn, err = secured, secured.Handshake()
	} else if !l.port.AllowPlaintext {
		refusal, err = l.port.Refusal, errPlaintext
	}
	if err == nil {
		_ = socket.SetDeadline(time.Time{})
		return conn
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("it was not finished in %v", handshakeTimeout)
	}
	if l.ctx.Err() == nil {
		l.store.HandshakeFailed(socket.RemoteAddr().String(), err)
	}
	// Closing with unread input would reset the connection, and the peer would lose the reason.
	_ = socket.SetDeadline(time.Now().Add(lingerFor))
	_, _ = socket.Write(refusal)
	_ = socket.CloseWrite()
	_, _ = io.CopyN(io.Discard, socket, maxLingerBytes)
	return nil
}

// peek leaves the byte in the socket, so that a plain connection needs no wrapper and keeps writev.
func peek(socket *net.TCPConn) (byte, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	var n int
	var failure error
	err = raw.Read(func(fd uintptr) bool {
		for {
			if n, _, failure = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK); !errors.Is(failure, syscall.EINTR) {
				return !errors.Is(failure, syscall.EAGAIN)
			}
		}
	})
	if err = errors.Join(err, failure); err == nil && n == 0 {
		err = io.EOF
	}
	return first[0], err
}
