package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/jsonl"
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
	from                             origin
	count                            int64
	exitAtEnd, replicated, compacted bool
	raw, littleEndian                bool
}

func newConsume() *cobra.Command {
	options := &consumeOptions{from: origin{text: "latest"}}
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
	flags.VarP(textValue(&options.subscription, "name", func(name string) error { return names.CheckText("subscription", name) }),
		"subscription", "s", "consume through this durable subscription")
	flags.Var(choiceValue(&options.kind, "type", subscriptionTypes), "type", "with -s: exclusive, failover, shared or key-shared")
	flags.Var(value[origin]{&options.from, "where", parseOrigin, func(o origin) string { return o.text }},
		"from", "earliest, latest, a time (2026-01-31T09:00:00Z) or how long ago (15m)")
	flags.VarP(countValue(&options.count, 1), "count", "n", "exit after this many messages")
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

const (
	// Output is flushed once no message has come for quietFor, or at flushEvery messages.
	quietFor   = 2 * time.Millisecond
	flushEvery = 10_000
)

// printer acknowledges a message only once it has left the process.
type printer struct {
	out       messageWriter
	source    *source
	schemas   *decoder // Nil for --raw.
	lingering context.Context
	// leftOut rules out a cumulative acknowledgement, which would cover a message that was never printed.
	leftOut *atomic.Bool

	unflushed int
	unacked   map[int32]unacked // By partition.
}

// unacked is all up to one message, if any, and then some singly.
type unacked struct {
	through pulsar.MessageID
	each    []pulsar.MessageID
}

func (u unacked) ack(consumer pulsar.Consumer) (err error) {
	if u.through != nil {
		err = consumer.AckIDCumulative(u.through)
	}
	if err == nil && len(u.each) > 0 {
		err = consumer.AckIDList(u.each)
	}
	return err
}

func (p *printer) run(ctx context.Context, count int64) error {
	quiet := time.NewTimer(quietFor)
	defer quiet.Stop()
	for printed := int64(0); count == 0 || printed < count; {
		flush := false
		select {
		case <-ctx.Done():
			return p.finish(nil)
		case <-quiet.C:
			flush = true
		case message, more := <-p.source.messages:
			if !more {
				return p.finish(p.source.err)
			}
			decoded, err := p.schemas.jsonOf(ctx, message)
			if err != nil && ctx.Err() != nil {
				return p.finish(nil)
			} else if err != nil {
				return p.finish(err)
			}
			p.print(message, decoded)
			if printed, flush = printed+1, p.unflushed >= flushEvery; len(p.source.messages) == 0 {
				quiet.Reset(quietFor)
			}
		}
		if flush {
			if err := p.flush(); err != nil {
				return err
			}
			_ = p.ack() // While the client reconnects this fails, and the next flush tries again.
		}
	}
	return p.finish(nil)
}

func (p *printer) print(message pulsar.Message, decoded []byte) {
	switch {
	case p.out.asJSON:
		p.out.writeJSON(storedOf(message, decoded))
	case decoded != nil:
		p.out.writeText(decoded)
	default:
		p.out.writeText(message.Payload())
	}
	if p.unflushed++; p.source.consumer != nil {
		id := message.ID()
		u := p.unacked[id.PartitionIdx()]
		if p.source.cumulative && !p.leftOut.Load() {
			u.through = id
		} else {
			u.each = append(u.each, id)
		}
		p.unacked[id.PartitionIdx()] = u
	}
}

func storedOf(message pulsar.Message, decoded []byte) *jsonl.Stored {
	id := message.ID()
	m := &jsonl.Stored{
		Content: jsonl.Content{Key: message.Key(), OrderingKey: message.OrderingKey(), Properties: message.Properties(), EventTime: message.EventTime()},
		Topic:   message.Topic(), ID: fmt.Sprint(id.LedgerID(), ":", id.EntryID()), Producer: message.ProducerName(), PublishTime: message.PublishTime(), Decoded: decoded,
	}
	if !message.IsNullValue() {
		m.Payload = orNothing(message.Payload())
	}
	if id.BatchSize() > 1 {
		m.BatchIndex = new(int(id.BatchIdx()))
	}
	return m
}

func (p *printer) flush() error {
	p.unflushed = 0
	if err := p.out.Flush(); err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return nil
}

func (p *printer) ack() error {
	for partition, u := range p.unacked {
		if _, err := untilEnd(p.lingering, func() (any, error) { return nil, u.ack(p.source.consumer) }); err != nil {
			return fmt.Errorf("the last messages printed are not acknowledged, and will come again: %w", err)
		}
		delete(p.unacked, partition)
	}
	return nil
}

func (p *printer) finish(cause error) error {
	if err := p.flush(); err != nil {
		return err
	}
	return errors.Join(cause, p.ack())
}
