package store

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy counts the HTTP requests on their way to a store, and holds each back for a delay.
type Proxy struct {
	Endpoint Endpoint

	server       *http.Server
	transport    *http.Transport
	begun, ended atomic.Int64
}

// StartProxy listens on a port of the system's choice.
func StartProxy(target Endpoint, delay time.Duration) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Endpoint: Endpoint(listener.Addr().String()), transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
	forward := &httputil.ReverseProxy{
		// The Host header stays, since it is signed.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", string(target) },
		Transport: p.transport, BufferPool: &copyBuffers{},
		// A failure reaches the caller, and a server that stops cancels its requests.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	p.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.begun.Add(1)
		defer p.ended.Add(1)
		time.Sleep(delay)
		forward.ServeHTTP(w, r)
	})}
	go func() { _ = p.server.Serve(listener) }() // It ends at Close.
	return p, nil
}

// Requests counts those that have begun.
func (p *Proxy) Requests() int64 { return p.begun.Load() }

// AwaitQuiet returns once no request has been under way for a span.
func (p *Proxy) AwaitQuiet(ctx context.Context, span time.Duration) error {
	for {
		ended := p.ended.Load()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(span):
		}
		if p.begun.Load() == ended {
			return nil
		}
	}
}

// Close ends every connection.
func (p *Proxy) Close() {
	_ = p.server.Close()
	p.transport.CloseIdleConnections()
}

const copyBufferBytes = 256 << 10

// copyBuffers are larger than the default ones, so that the proxy takes less from what it measures.
type copyBuffers struct{ spare sync.Pool }

func (b *copyBuffers) Get() []byte {
	if spare, found := b.spare.Get().(*[copyBufferBytes]byte); found {
		return spare[:]
	}
	return make([]byte, copyBufferBytes)
}

func (b *copyBuffers) Put(buffer []byte) { b.spare.Put((*[copyBufferBytes]byte)(buffer)) }
