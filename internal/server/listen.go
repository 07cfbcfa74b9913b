package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
)

// Addresses are where a server listens, each as host:port. A role leaves empty those that it lacks.
type Addresses struct {
	Pulsar, HTTP, GRPC string
	// Listen is the bookie's or etcd's own.
	Listen string
}

type listeners struct {
	pulsar, http, grpc, own net.Listener
}

// listenAll returns the addresses in use, which differ where a port was 0.
func listenAll(addresses Addresses, started *cleanups) (all listeners, bound Addresses, err error) {
	bound = addresses
	for _, wanted := range []struct {
		flag     string
		address  *string
		listener *net.Listener
	}{
		{"--listen-addr", &bound.Listen, &all.own}, {"--pulsar-addr", &bound.Pulsar, &all.pulsar},
		{"--http-addr", &bound.HTTP, &all.http}, {"--grpc-addr", &bound.GRPC, &all.grpc},
	} {
		if *wanted.address == "" {
			continue
		}
		if *wanted.listener, err = listen(wanted.flag, *wanted.address); err != nil {
			return listeners{}, Addresses{}, err
		}
		started.add((*wanted.listener).Close)
		*wanted.address = (*wanted.listener).Addr().String()
	}
	return all, bound, nil
}

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		return listener, nil
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the address is already in use; stop what has it, or choose another with %s", address, flag)
	}
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	}
	return nil, fmt.Errorf("cannot listen on %s (%s): %w", address, flag, err)
}

// advertise is the address that others are given: the one chosen, or else the one bound,
// with this host's name in place of "every interface".
func advertise(chosen, bound string) string {
	if chosen != "" {
		return chosen
	}
	host, port, _ := net.SplitHostPort(bound)
	if name, err := os.Hostname(); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort(name, port)
	}
	return bound
}

// nameIn turns 10.1.2.3:6650 into 10-1-2-3.DOMAIN:6650, as Kubernetes' DNS names a pod. A pod cannot learn that form.
func nameIn(domain, address string) string {
	host, port, _ := net.SplitHostPort(address)
	if domain == "" || net.ParseIP(host) == nil {
		return address
	}
	return net.JoinHostPort(strings.NewReplacer(".", "-", ":", "-").Replace(host)+"."+domain, port)
}
