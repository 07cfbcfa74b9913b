package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/schema"
)

var subscriptionTypes = map[string]pulsar.SubscriptionType{
	"exclusive": pulsar.Exclusive, "failover": pulsar.Failover, "shared": pulsar.Shared, "key-shared": pulsar.KeyShared,
}

type consumeOptions struct {
	server                           *pulsarFlags
	subscription                     string
	kind                             pulsar.SubscriptionType
	from                             position.Position
	count                            int64
	exitAtEnd, replicated, compacted bool
	raw, littleEndian                bool
}

func newConsume() *cobra.Command {
	options := &consumeOptions{from: position.Latest}
	command := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print each message's payload as a line",
		Long: `Print each message's payload as a line, and wait for more. One that was
published with a schema is decoded to JSON by that version of it. A terminal is shown
control characters as escapes; a pipe or a file gets the bytes.

With -o json a line has the key, the properties, the times and the exact payload,
and "varve produce --input json" reads it.

Without -s it only reads, and leaves no subscription behind. With -s it
acknowledges each message after printing it, and the next run goes on from there;
--from then applies only if the subscription is new, and a time is refused if it is not.`,
		Example: `  varve consume events --from earliest --exit-at-end
  varve consume events --from 15m -o json
  varve consume events -s billing -n 100
  varve consume reminders -s workers --type shared`,
		Args: takes(isTopic),
		PreRunE: func(*cobra.Command, []string) error {
			if options.subscription == "" && (options.kind != pulsar.Exclusive || options.replicated) {
				return errors.New("--type and --replicated are for a subscription; name one with -s")
			}
			return nil
		},
		RunE: running(func(command *cobra.Command, args []string) error { return options.consume(command, args[0]) }),
	}
	flags := command.Flags()
	options.server = addPulsarFlags(command)
	addOutputFlag(command, "text, or json for an object on each line")
	flags.VarP(flagvalue.Text(&options.subscription, "name", func(name string) error { return names.CheckText("subscription", name) }),
		"subscription", "s", "consume through this durable subscription")
	flags.Var(flagvalue.Choice(&options.kind, "type", subscriptionTypes), "type", "with -s: exclusive, failover, shared or key-shared")
	flags.Var(positionValue(&options.from, position.Parse),
		"from", "earliest, latest, a time (2026-01-31T09:00:00Z) or how long ago (15m)")
	flags.VarP(flagvalue.Count(&options.count, 1), "count", "n", "exit after this many messages")
	flags.BoolVarP(&options.exitAtEnd, "exit-at-end", "e", false, "exit on catching up with the topic; not with -s")
	flags.BoolVar(&options.compacted, "compacted", false, "read only the last value of each key, as far as the topic has been compacted")
	flags.BoolVar(&options.replicated, "replicated", false, "with -s, "+replicatedHelp)
	flags.BoolVar(&options.raw, "raw", false, "do not decode payloads that have a schema")
	flags.BoolVar(&options.littleEndian, "little-endian", false, "decode the INT16, INT32 and INT64 schemas as Go's client writes them, unlike Java's")
	command.MarkFlagsMutuallyExclusive("subscription", "exit-at-end")
	return command
}

func (o *consumeOptions) consume(command *cobra.Command, topic string) error {
	doing := "consume from " + topic
	var leftOut atomic.Bool
	c, err := o.server.connect(command.Context(), doing, topic, func(options *pulsar.ClientOptions) {
		logger, _ := options.Logger.(refusalLogger)
		logger.onEncrypted = func() {
			if !leftOut.Swap(true) {
				command.PrintErrln("varve: warning: encrypted messages are left out, and not acknowledged; they take a client that has their key")
			}
		}
		options.Logger = logger
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(c.ctx)
	open := readTopic
	if o.subscription != "" {
		open = subscribe
	}
	from, err := untilEnd(ctx, func() (*source, error) { return open(ctx, c.client, topic, *o) })
	if err != nil {
		stop()
		return c.cannot(doing, err)
	}
	defer c.close()
	defer stop() // The readers end first.
	p := &printer{
		out:    messageWriter{bufio.NewWriterSize(command.OutOrStdout(), 64<<10), wantsJSON(command), terminal.Is(command.OutOrStdout())},
		source: from, lingering: c.lingering, leftOut: &leftOut, unacked: map[int32]unacked{},
	}
	if !o.raw {
		p.schemas = &decoder{
			access: c.access, server: c.server, topic: checkedTopic(topic).String(),
			littleEndian: o.littleEndian, warnings: command.ErrOrStderr(), schemas: map[int64]*schema.Schema{},
		}
	}
	err = p.run(ctx, o.count)
	return cmp.Or(refusalOf(ctx), err)
}
