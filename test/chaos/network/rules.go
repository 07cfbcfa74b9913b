//go:build chaos && linux

package network

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Effect is what a rule does to traffic from one host to another.
type Effect int

const (
	// Cut silently drops every packet, both ways.
	Cut Effect = iota
	// Drop silently drops every packet, one way. What is sent the other way arrives, until TCP misses its acks.
	Drop
	// Block silently drops the connections that the first host dials, old and new. Those that the second dials work.
	Block
	// Reject is Block, with a reset in place of silence.
	Reject
	// Throttle limits each pair of hosts to a rate, one way.
	Throttle
)

// toServer tells who dialled without tracking connections: servers listen below the ports that the kernel hands out.
const toServer = "tcp dport < 32768"

// Rule applies to each pair of different hosts.
type Rule struct {
	Effect   Effect
	From, To []*Host
	// BytesPerSecond is for Throttle.
	BytesPerSecond int
}

func (r Rule) pairs() (pairs [][2]*Host) {
	for _, from := range r.From {
		for _, to := range r.To {
			if from != to {
				pairs = append(pairs, [2]*Host{from, to})
			}
		}
	}
	return pairs
}

// Impose applies a rule, beside any others, until lift or Heal is called.
func (n *Network) Impose(rule Rule) (lift func() error, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	id := n.lastRule + 1
	// Each pair has a number, for tc to know it by.
	n.lastRule += max(1, len(rule.pairs()))
	n.rules[id] = rule
	lift = func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.remove(id)
	}
	if rule.Effect == Throttle {
		return lift, n.addThrottle(id, rule)
	}
	return lift, n.writeFilter()
}

// Heal lifts every rule.
func (n *Network) Heal() (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id := range n.rules {
		err = errors.Join(err, n.remove(id))
	}
	return err
}

func (n *Network) remove(id int) error {
	rule, imposed := n.rules[id]
	if !imposed {
		return nil
	}
	delete(n.rules, id)
	if rule.Effect == Throttle {
		return n.removeThrottle(id, rule)
	}
	return n.writeFilter()
}

func (n *Network) createFilter() error {
	commands := []string{"add table ip " + n.name, "add chain ip " + n.name + " faults"}
	for _, hook := range []string{"input", "forward", "output"} {
		commands = append(commands, fmt.Sprintf("add chain ip %s %s { type filter hook %[2]s priority 0; jump faults; }", n.name, hook))
	}
	return nft(commands...)
}

// writeFilter replaces all the filter's rules in one transaction.
func (n *Network) writeFilter() error {
	commands := []string{"flush chain ip " + n.name + " faults"}
	add := func(from, to *Host, verdict string) {
		commands = append(commands, fmt.Sprintf("add rule ip %s faults ip saddr %s ip daddr %s %s", n.name, from.IP, to.IP, verdict))
	}
	for _, id := range slices.Sorted(maps.Keys(n.rules)) {
		for _, pair := range n.rules[id].pairs() {
			switch from, to := pair[0], pair[1]; n.rules[id].Effect {
			case Cut:
				add(from, to, "drop")
				add(to, from, "drop")
			case Drop:
				add(from, to, "drop")
			case Block:
				add(from, to, toServer+" drop")
			case Reject:
				add(from, to, toServer+" reject with tcp reset")
			case Throttle:
			}
		}
	}
	return nft(commands...)
}
