// Command gateway is the Compose stack's load balancer: it passes each connection on to a
// broker that is running, so that the host has one address that outlives either broker.
//
// A list of the brokers' own ports would not do. Pulsar's Go client sends a relayed connection to
// the address after the one that answered its lookup, which of two is always the dead one.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// dialTimeout is shared among the name's addresses, of which one may have just gone silent.
const dialTimeout = 4 * time.Second

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: gateway HOST:PORT...\nIt listens on each PORT, and passes connections on to that port of HOST.")
		os.Exit(2)
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if err := run(os.Args[1:], logger); err != nil {
		logger.Error("the gateway has stopped", "error", err)
		os.Exit(1)
	}
}

func run(targets []string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	failed := make(chan error, len(targets))
	for _, target := range targets {
		go func() { failed <- serve(target, logger) }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

func serve(target string, logger *slog.Logger) error {
	_, port, err := net.SplitHostPort(target)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			if err := forward(client, target); err != nil {
				logger.Warn("cannot reach a broker", "error", err)
			}
		}()
	}
}

// forward resolves the target each time, since Docker's DNS names only running containers.
func forward(client net.Conn, target string) error {
	defer func() { _ = client.Close() }()
	broker, err := net.DialTimeout("tcp", target, dialTimeout)
	if err != nil {
		return err
	}
	defer func() { _ = broker.Close() }()
	// Either copy ends only when a peer hangs up, which is no failure of the gateway.
	go func() {
		_, _ = io.Copy(broker, client)
		_ = broker.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, broker)
	return nil
}
