package main

import (
	"context"
	"errors"
	"fmt"
	"net"
)

// tripwire listens where a broker would, and notes the first connection.
type tripwire struct {
	// tripped is done once anything has connected.
	tripped context.Context
	trip    context.CancelFunc
	posts   []post
}

type post struct {
	listener net.Listener
	// visitor gets the address that the first connection came from, and is then closed.
	visitor chan string
}

func newTripwire(addresses []string) (*tripwire, error) {
	w := &tripwire{}
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			for _, p := range w.posts {
				_ = p.listener.Close()
			}
			return nil, fmt.Errorf("the client's tests can use no other ports, so stop whatever has %s: %w", address, err)
		}
		w.posts = append(w.posts, post{listener, make(chan string, 1)})
	}
	w.tripped, w.trip = context.WithCancel(context.Background())
	for _, p := range w.posts {
		go p.watch(w.trip)
	}
	return w, nil
}

func (p post) watch(trip func()) {
	defer close(p.visitor)
	if connection, err := p.listener.Accept(); err == nil {
		p.visitor <- connection.RemoteAddr().String()
		trip()
		_ = connection.Close()
	}
}

// remove frees the ports, and returns the first of them, in the order given, that was dialled.
func (w *tripwire) remove() (dialled string, err error) {
	for _, p := range w.posts {
		visited, visitErr := p.wasVisited()
		if err = errors.Join(err, visitErr, p.listener.Close()); visited && dialled == "" {
			dialled = p.listener.Addr().String()
		}
	}
	return dialled, err
}

// wasVisited queues behind any connection that has yet to be accepted, so that none is missed.
func (p post) wasVisited() (bool, error) {
	own, err := net.Dial("tcp", p.listener.Addr().String())
	if err != nil {
		return false, err
	}
	defer func() { _ = own.Close() }()
	first, accepted := <-p.visitor
	if !accepted {
		return false, fmt.Errorf("cannot accept connections on %v", p.listener.Addr())
	}
	return first != own.LocalAddr().String(), nil
}
