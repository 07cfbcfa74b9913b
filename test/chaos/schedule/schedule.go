// Package schedule turns a seed into a cluster's shape and the faults to do to it. It does no I/O.
package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind is a kind of fault.
type Kind string

// Faults of a process. Each ends with the process running.
const (
	Kill Kind = "kill"
	// KillTwice kills it again while it is starting.
	KillTwice Kind = "kill twice"
	// Stop is SIGTERM.
	Stop   Kind = "stop"
	Freeze Kind = "freeze"
)

// Faults of the network, from the targets to the peers. Package network says what each does.
const (
	Cut      Kind = "cut"
	Drop     Kind = "drop"
	Block    Kind = "block"
	Reject   Kind = "reject"
	Throttle Kind = "throttle"
)

// Faults of the store. It can also be a peer in those of the network.
const (
	// Unavailable answers 503.
	Unavailable Kind = "unavailable"
	Slow        Kind = "slow"
)

// Damage to one bookie's data. It waits until every ledger is at full strength again after the last.
const (
	// Wipe empties its disk.
	Wipe Kind = "wipe"
	// RollBack puts back a copy of its disk that was made at least For earlier.
	RollBack Kind = "roll back"
	// Flip, Truncate and Remove are done to one of its files.
	Flip     Kind = "flip bits"
	Truncate Kind = "truncate"
	Remove   Kind = "remove"
)

// IsDamage reports whether it destroys data.
func (k Kind) IsDamage() bool {
	return slices.Contains([]Kind{Wipe, RollBack, Flip, Truncate, Remove}, k)
}

// Files is a kind of file that a bookie has.
type Files string

// The kinds.
const (
	Segment     Files = "a segment"
	LastSegment Files = "the last segment"
	Manifest    Files = "the manifest"
	Note        Files = "a note"
	Index       Files = "a file of the index"
)

// Faults of disks that destroy nothing which was synced.
const (
	// Fill has another file take all the room.
	Fill Kind = "fill"
	// PowerLoss kills its targets at one moment, and leaves their logs with a write unfinished.
	PowerLoss Kind = "power loss"
)

// An operator's commands. Each is given again until it is answered, for at most For.
const (
	// Join starts the spare bookie.
	Join         Kind = "join"
	Decommission Kind = "decommission"
	// Recommission cancels a Decommission.
	Recommission Kind = "recommission"
	Rebalance    Kind = "rebalance"
)

// Role is what a server is. Its servers are named by it and a number from 0.
type Role string

// The roles.
const (
	Etcd   Role = "etcd"
	Bookie Role = "bookie"
	Broker Role = "broker"
)

// Name is that of one server.
func (r Role) Name(number int) string { return fmt.Sprint(r, number) }

// Names other than a server's. Who leads or owns is found out when the fault begins.
const (
	Clients    = "clients"
	Store      = "store"
	EtcdLeader = "etcd-leader"
	Owner      = "owner"
	// Remote is all the brokers of the linked cluster.
	Remote = "remote"
	// Spare is a bookie that is not started until it joins.
	Spare = "spare"
)

// Shape is how many servers of each role there are.
type Shape map[Role]int

// Fault is one, which may overlap others.
type Fault struct {
	At, For        time.Duration
	Kind           Kind
	Targets, Peers []string
	// Startup is how long KillTwice lets the process run in between.
	Startup time.Duration
	// BytesPerSecond is Throttle's rate.
	BytesPerSecond int
	// Delay is what Slow adds to each request.
	Delay time.Duration
	// Files is what Flip, Truncate or Remove picks from, and Running means that the bookie is not stopped for it.
	Files   Files
	Running bool
	// Dice seeds the choices that depend on what is on the disk.
	Dice uint64
}

func (f Fault) String() string {
	text := fmt.Sprintf("at %v, for %v: %s %s", f.At, f.For, f.Kind, strings.Join(f.Targets, ","))
	if len(f.Peers) > 0 {
		text += " -> " + strings.Join(f.Peers, ",")
	}
	if f.Kind == KillTwice {
		text += fmt.Sprintf(", %v into its start", f.Startup)
	}
	if f.Kind == Throttle {
		text += fmt.Sprintf(", to %d B/s", f.BytesPerSecond)
	}
	if f.Kind == Slow {
		text += fmt.Sprintf(", by %v", f.Delay)
	}
	if f.Files != "" {
		text += ", " + string(f.Files)
	}
	if f.Running {
		text += ", while it runs"
	}
	return text
}

// Schedule is a whole run.
type Schedule struct {
	Shape            Shape
	LedgerMaxEntries int
	OffloadLag       time.Duration
	// NoStore leaves every ledger on the bookies.
	NoStore bool
	// Faults is in order of At.
	Faults []Fault
}

func (s Schedule) String() string {
	offloading := fmt.Sprint("an offload lag of ", s.OffloadLag)
	if s.NoStore {
		offloading = "no store"
	}
	lines := []string{fmt.Sprintf("%d bookies, %d brokers, %d entries to a ledger, %s", s.Shape[Bookie], s.Shape[Broker], s.LedgerMaxEntries, offloading)}
	for _, fault := range s.Faults {
		lines = append(lines, fault.String())
	}
	return strings.Join(lines, "\n")
}
