package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	pulsarAddress = "127.0.0.1:6650"
	httpAddress   = "127.0.0.1:8080"
	startTimeout  = time.Minute
)

// brokerAddresses are constants in the client's tests. The last two are for TLS, which Varve takes on the first two.
var brokerAddresses = []string{pulsarAddress, httpAddress, "127.0.0.1:6651", "127.0.0.1:8443"}

type server struct {
	kill       context.CancelFunc
	exited     chan error
	forwarders []net.Listener
}

// startServer returns once a server with no data is ready.
func startServer(ctx context.Context, j *job) (*server, error) {
	log, err := os.Create(filepath.Join(j.Logs, "server.log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	files := filepath.Join(j.Test.Module, "integration-tests")
	ctx, kill := context.WithTimeout(ctx, j.Timeout+2*startTimeout)
	cmd := j.command(ctx, log, j.Varve, append([]string{
		"standalone", "--data-dir", filepath.Join(j.Scratch, "data"),
		"--pulsar-addr", pulsarAddress, "--http-addr", httpAddress, "--grpc-addr", "127.0.0.1:0",
	}, upstreamSettings(files)...)...)
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	s := &server{kill: kill, exited: make(chan error, 1)}
	go func() { s.exited <- cmd.Wait() }()
	for deadline := time.Now().Add(startTimeout); !isReady(); time.Sleep(25 * time.Millisecond) {
		if len(s.exited) > 0 || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("the server did not start; see %s", log.Name()), s.stop())
		}
	}
	err = setUpTenants(ctx, files)
	for i := 0; i < 2 && err == nil; i++ {
		var listener net.Listener
		if listener, err = forward(brokerAddresses[2+i], brokerAddresses[i]); err == nil {
			s.forwarders = append(s.forwarders, listener)
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func isReady() bool {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + httpAddress + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// stop reports a server that did not last until now.
func (s *server) stop() error {
	defer s.kill()
	for _, listener := range s.forwarders {
		_ = listener.Close()
	}
	select {
	case <-s.exited:
		return errors.New("the server exited by itself")
	default:
		s.kill()
		<-s.exited
		return nil
	}
}

// forward passes connections on, byte for byte, until its listener is closed.
func forward(from, to string) (net.Listener, error) {
	listener, err := net.Listen("tcp", from)
	if err != nil {
		return nil, err
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", to); err != nil {
				_ = client.Close()
			} else {
				go pipe(server, client)
				go pipe(client, server)
			}
		}
	}()
	return listener, nil
}
