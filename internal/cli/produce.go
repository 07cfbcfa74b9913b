package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/queue"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/pulsarwire"
)

// maxLineBytes leaves a message room for its metadata.
const maxLineBytes = pulsarwire.MaxMessageBytes - 1<<10

func newProduce() *cobra.Command {
	var serviceURL, adminURL endpoint
	var access *access
	timeout := 30 * time.Second
	var each messageFlags
	command := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Publish each line of standard input as a message",
		Long: `Publish each line of standard input as a message, byte for byte: only the
newline is removed, and an empty line is an empty message. It exits with 0 once
the server has confirmed every line.

It warns if neither a subscription nor retention will keep the messages. For that
it asks --admin-url, if that is given or --url is the default.`,
		Example: "  cat events.jsonl | varve produce events",
		Args:    oneTopic,
		RunE: running(func(command *cobra.Command, args []string) error {
			var check *keepCheck
			withTLS := access.wantsTLS() || serviceURL.hasTLS()
			// Without TLS, whatever has the default HTTP port would be handed the token.
			if command.Flags().Changed("admin-url") || serviceURL.address == defaultPulsarAddr && (withTLS || !access.hasToken()) {
				check = startKeepCheck(command.Context(), adminURL.settled(withTLS), access, checkedTopic(args[0]), command.ErrOrStderr())
				defer check.cancel()
			}
			ctx, client, err := access.connect(command.Context(), serviceURL)
			if err != nil {
				return err
			}
			defer closeSoon(client.Close)
			options := pulsar.ProducerOptions{
				Topic: args[0], MaxPendingMessages: 50_000, BatchingMaxPublishDelay: 5 * time.Millisecond,
				// The client's own timeout drops some messages and sends later ones, leaving a gap.
				SendTimeout: -1,
			}
			producer, err := unlessRefused(ctx, func() (pulsar.Producer, error) { return client.CreateProducer(options) })
			if err != nil {
				return fmt.Errorf("cannot publish to %s: %w", args[0], explain(err))
			}
			if check != nil {
				check.producer <- producer.Name()
				defer check.finish()
			}
			return produce(ctx, producer, each.message(), command.InOrStdin(), timeout)
		}),
	}
	addURLFlag(command, &serviceURL)
	addAdminURLFlag(command, &adminURL)
	access = addAccessFlags(command)
	each.add(command)
	command.Flags().Var(durationValue(&timeout, time.Second), "timeout", "give up when the server confirms nothing for this long")
	return command
}

// messageFlags are what every line is published with.
type messageFlags struct {
	key        string
	properties map[string]string
	ttl        time.Duration
}

func (f *messageFlags) add(command *cobra.Command) {
	f.properties = map[string]string{}
	command.Flags().Var(textValue(&f.key, "key", isUTF8), "key", "every message's key")
	command.Flags().Var(eachValue("name=value", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if f.properties[name] = value; !found || name == "" {
			return fmt.Errorf("%s is not name=value", names.Quote(text))
		}
		return isUTF8(text)
	}), "property", "a property of every message; it may be repeated")
	command.Flags().Var(durationValue(&f.ttl, time.Millisecond), "ttl", "have each message expire so long after it is stored")
}

func (f *messageFlags) message() pulsar.ProducerMessage {
	if f.ttl > 0 {
		f.properties[queue.PropertyTTL] = f.ttl.String()
	}
	if len(f.properties) == 0 {
		return pulsar.ProducerMessage{Key: f.key}
	}
	return pulsar.ProducerMessage{Key: f.key, Properties: f.properties}
}

func produce(ctx context.Context, producer pulsar.Producer, like pulsar.ProducerMessage, input io.Reader, timeout time.Duration) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := &publisher{producer: producer, like: like, fail: stop}
	finished := make(chan error, 1)
	// Reading cannot be interrupted, so it is left behind when ctx ends.
	go func() { finished <- p.publishLines(ctx, input) }()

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
				stop(fmt.Errorf("the server confirmed nothing for %v (`varve topic stats` shows whether a quota holds it)", timeout))
			}
		}
	}
}

type publisher struct {
	producer        pulsar.Producer
	like            pulsar.ProducerMessage
	fail            func(error)
	pending         sync.WaitGroup
	sent, confirmed atomic.Int64
}

// publishLines returns once all that it sent is answered.
func (p *publisher) publishLines(ctx context.Context, input io.Reader) error {
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 256<<10), maxLineBytes+1)
	lines.Split(splitLines)
	for ctx.Err() == nil && lines.Scan() {
		number := p.sent.Add(1)
		p.pending.Add(1)
		message := p.like
		message.Payload = append([]byte{}, lines.Bytes()...)
		p.producer.SendAsync(ctx, &message,
			func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
				if err != nil {
					p.fail(fmt.Errorf("line %d: %w", number, err))
				} else {
					p.confirmed.Add(1)
				}
				p.pending.Done()
			})
	}
	p.pending.Wait()
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("it is longer than the limit of %d bytes", maxLineBytes)
	}
	if err != nil {
		return fmt.Errorf("cannot read line %d: %w; the lines before it were confirmed", p.sent.Load()+1, err)
	}
	return nil
}

// splitLines differs from bufio.ScanLines in keeping a carriage return.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return end + 1, data[:end], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
