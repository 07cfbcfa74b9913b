package harness

import (
	"errors"
	"flag"
	"fmt"

	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/internal/units"
)

// Size is a flag's number of bytes, written as in 64MiB.
type Size int64

func (s *Size) String() string { return units.Size(*s).String() }

// Set parses a size.
func (s *Size) Set(text string) error {
	size, err := units.ParseSize(text)
	*s = Size(size)
	return err
}

// ClientOptions are those of the process that runs the clients.
type ClientOptions struct {
	GCPercent int
	Pulsar    system.PulsarSettings
}

// AddFlags also sets the defaults.
func (o *ClientOptions) AddFlags(flags *flag.FlagSet) {
	o.Pulsar.BatchBytes = 256 << 10
	flags.IntVar(&o.GCPercent, "gogc", 1000, "GOGC of the clients' process; servers keep their default")
	flags.IntVar(&o.Pulsar.PendingMessages, "pending", 8192, "the Pulsar client's unconfirmed messages")
	flags.IntVar(&o.Pulsar.BatchMessages, "batch-messages", 1000, "the Pulsar client's most messages in a batch")
	flags.Var((*Size)(&o.Pulsar.BatchBytes), "batch-bytes", "the Pulsar client's largest batch, as a `size`")
}

// Check refuses what no client could run with.
func (o *ClientOptions) Check() error {
	if o.GCPercent < 1 || o.Pulsar.PendingMessages < 1 || o.Pulsar.BatchMessages < 1 || o.Pulsar.BatchBytes < 1 {
		return errors.New("-gogc, -pending, -batch-messages and -batch-bytes must be positive")
	}
	return nil
}

// Parse has -quick stand for some values of other flags, unless args give those too.
func Parse(flags *flag.FlagSet, args []string, quick *bool, quickValues map[string]string) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if !*quick {
		return nil
	}
	for name, value := range quickValues {
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return flags.Parse(args)
}
