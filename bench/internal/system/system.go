// Package system puts each server and its client behind the same interfaces.
// Every system carries one ordered stream, from one publisher to one consumer.
package system

import (
	"context"
	"time"

	"github.com/varve-io/varve/bench/internal/message"
)

// Mode is one way in which a client can publish.
type Mode string

// System is a server in one configuration, and the client that drives it.
type System struct {
	// Name is for the command line, and Title for tables.
	Name, Title string
	// Stores is false for a system that has no backlog to deliver.
	Stores bool
	// Batched lists the modes to choose from when batching is allowed, the likely best first.
	Batched []Mode
	// Unbatched sends each message at once, to be confirmed by itself.
	Unbatched Mode
	// WriteLag is how long after a confirmation the server may still write on its behalf.
	WriteLag time.Duration
	// Start returns once the server is ready. It finds what an earlier one left in dir,
	// and is killed when ctx ends.
	Start func(ctx context.Context, dir string) (*Server, error)
}

// Server is a started system.
type Server struct {
	Processes
	Client
	// ProfileURL serves a CPU profile, if the server was started to.
	ProfileURL string
	// PulsarURL is set if the server speaks that protocol, and so is the HTTP URL of each broker that has one.
	PulsarURL string
	HTTPURLs  []string

	heapURL, grpcAddress string
}

// Processes are those of a server, which may be one or a cluster.
type Processes interface {
	PIDs() []int
	// WhileAlive derives a context that also ends when any of them does.
	WhileAlive(ctx context.Context) (context.Context, context.CancelFunc)
	// Stop asks for a clean exit, and reports anything else.
	Stop() error
	Kill()
}

// GRPCAddress is empty unless it is Varve.
func (s *Server) GRPCAddress() string { return s.grpcAddress }

// Total adds up a figure of each of the server's processes.
func (s *Server) Total(figureOf func(pid int) float64) (total float64) {
	for _, pid := range s.PIDs() {
		total += figureOf(pid)
	}
	return total
}

// Client opens a connection of its own for each publisher and consumer.
type Client interface {
	NewPublisher(ctx context.Context, payloadBytes int, mode Mode) (Publisher, error)
	// Subscribe joins the durable subscription, creating it at the first message if
	// need be. It records and acknowledges what arrives until stop is called.
	Subscribe(ctx context.Context, arrivals *message.Arrivals) (stop func(), err error)
}

// Recorder checks what consumers receive.
type Recorder interface {
	Record(payload []byte)
	Fail(error)
}

// Publisher sends payloads numbered from zero. It is not safe for concurrent use.
type Publisher interface {
	// Send waits only if too much is unconfirmed.
	Send(ctx context.Context) error
	// Flush returns nil once the server has confirmed everything sent.
	Flush(ctx context.Context) error
	Close()
}
