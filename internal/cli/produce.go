package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/units"
)

// producing is what `varve produce` was told.
type producing struct {
	server   *pulsarFlags
	adminURL endpoint
	input    produceInput
	file     string
	timeout  time.Duration
}

func newProduce() *cobra.Command {
	p := &producing{file: "-", timeout: 30 * time.Second}
	command := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Publish each line of standard input as a message",
		Long: `Publish each line of standard input as a message. An empty line is an empty message.
It exits with 0 once the server has confirmed every line.

--input says what a line is:
  text   a payload. A byte-order mark is left out, and so is each CRLF if the first line has one
  raw    a payload, byte for byte: only the newline is removed
  json   {"payload": "...", "key": "...", "properties": {...}, "delay": "30s"}, as "varve consume -o json"
         writes it. The flags give what a line does not

Only shared and key-shared subscriptions wait for a delay.

It warns if neither a subscription nor retention will keep the messages. For that
it asks --admin-url, if that is given or --url is the default.`,
		Example: `  echo hello | varve produce greetings
  varve produce orders -f orders.txt --key eu.fr --property tier=gold
  echo 'call back' | varve produce reminders --delay 15m
  varve consume orders --from earliest -e -o json | varve produce copy --input json`,
		Args:    takes(isTopic),
		PreRunE: func(command *cobra.Command, _ []string) error { return p.input.check(command.Flags()) },
	}
	p.server = addPulsarFlags(command)
	addAdminURLFlag(command, &p.adminURL)
	p.input.addFlags(command)
	command.Flags().VarP(flagvalue.File(&p.file), "file", "f", "read this; - is standard input")
	command.Flags().Var(flagvalue.Duration(&p.timeout, time.Second), "timeout", "give up when the server confirms nothing for this long")
	return answering(command, p.run)
}

func (p *producing) run(command *cobra.Command, args []string) (answer, error) {
	input, err := openInput(command, p.file)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = input.Close() }()
	var check *keepCheck
	access, errOut, doing := p.server.access, command.ErrOrStderr(), "publish to "+args[0]
	withTLS := access.wantsTLS() || p.server.url.hasTLS()
	// Without TLS, whatever has the default HTTP port would be handed the token.
	if command.Flags().Changed(adminURLFlag) || p.server.url.address == defaultPulsarAddr && (withTLS || !access.hasToken()) {
		check = startKeepCheck(command.Context(), p.adminURL.settled(withTLS), access, checkedTopic(args[0]), errOut)
		defer check.cancel()
	}
	c, err := p.server.connect(command.Context(), doing, args[0])
	if err != nil {
		return answer{}, err
	}
	options := pulsar.ProducerOptions{
		Topic: args[0], MaxPendingMessages: 50_000, BatchingMaxPublishDelay: 5 * time.Millisecond,
		// A batch goes to a key-shared consumer by its first key, and a delayed message overtakes one that is filling.
		DisableBatching: p.input.variesByLine(),
		// The client's own timeout drops some messages and sends later ones, leaving a gap.
		SendTimeout: -1,
	}
	producer, err := untilEnd(c.ctx, func() (pulsar.Producer, error) { return c.client.CreateProducer(options) })
	if err != nil {
		return answer{}, c.cannot(doing, err)
	}
	defer c.close()
	if check != nil {
		check.producer <- producer.Name()
		defer check.finish()
	}
	sender := &publisher{producer: producer}
	published := func() string { return "Published " + units.Counted(sender.confirmed.Load(), "message") }
	stop := func() {}
	if p.file == "-" && terminal.Is(command.InOrStdin()) {
		command.PrintErrln("Type a message on each line, and end with Ctrl-D.")
	} else {
		stop = progress.Watch(errOut, published)
	}
	err = sender.run(c.ctx, p.input.reader(input), p.timeout)
	// In a script it says nothing, unless JSON is asked for.
	if stop(); err == nil && terminal.Is(errOut) && !wantsJSON(command) {
		command.PrintErrln(published() + ".")
	}
	return answer{data: fields{"sent": sender.sent.Load(), "confirmed": sender.confirmed.Load()}}, err
}

type publisher struct {
	producer        pulsar.Producer
	pending         sync.WaitGroup
	sent, confirmed atomic.Int64
}

func (p *publisher) run(ctx context.Context, messages *messageReader, timeout time.Duration) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	finished := make(chan error, 1)
	// Reading cannot be interrupted, so it is left behind when ctx ends.
	go func() { finished <- p.publishAll(ctx, messages, stop) }()

	// Waiting is counted in ticks so that a sleep of this machine is not a timeout.
	const checks = 10
	check := time.NewTicker(timeout / checks)
	defer check.Stop()
	for lastConfirmed, stalls := int64(0), 0; ; {
		select {
		case err := <-finished:
			if ctx.Err() == nil {
				return err
			}
		case <-ctx.Done():
			return fmt.Errorf("%w; %d of the %d lines read were confirmed", context.Cause(ctx), p.confirmed.Load(), p.sent.Load())
		case <-check.C:
			confirmed := p.confirmed.Load()
			if stalls++; confirmed != lastConfirmed || confirmed == p.sent.Load() {
				lastConfirmed, stalls = confirmed, 0
			}
			if stalls > checks {
				stop(coded(exitUnreachable, fmt.Errorf("the server confirmed nothing for %v (`varve topic stats` shows whether a quota holds it)", timeout)))
			}
		}
	}
}

// publishAll returns once all that it sent is answered.
func (p *publisher) publishAll(ctx context.Context, messages *messageReader, fail func(error)) error {
	defer p.pending.Wait()
	for ctx.Err() == nil {
		message, err := messages.next()
		line := messages.lines.Number
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && p.sent.Load() == 0:
			return fmt.Errorf("cannot read line %d: %w; nothing was published", line, err)
		case err != nil:
			return fmt.Errorf("cannot read line %d: %w; the lines before it were confirmed", line, err)
		}
		p.sent.Add(1)
		p.pending.Add(1)
		p.producer.SendAsync(ctx, message, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			if err != nil {
				fail(fmt.Errorf("line %d: %w", line, err))
			} else {
				p.confirmed.Add(1)
			}
			p.pending.Done()
		})
	}
	return nil
}
