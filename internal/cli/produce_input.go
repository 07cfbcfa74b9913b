package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/jsonl"
	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// maxPayloadBytes leaves a message room for its metadata.
	maxPayloadBytes = pulsarwire.MaxMessageBytes - 1<<10
	// maxDelay keeps a due time within the client's 64 bits of nanoseconds.
	maxDelay = 100 * year
)

// produceInput is how lines become messages.
type produceInput struct {
	format, keySeparator string
	// like has what every message gets, unless its line says otherwise.
	like jsonl.Outgoing
}

func (in *produceInput) addFlags(command *cobra.Command) {
	in.format, in.like.Properties = "text", map[string]string{}
	flags := command.Flags()
	flags.VarP(flagvalue.Word(&in.format, "format", "text", "raw", "json"), "input", "i", "what a line is: text, raw or json")
	flags.VarP(flagvalue.Text(&in.like.Key, "key", flagvalue.CheckUTF8), "key", "k", "every message's key")
	flags.Var(flagvalue.Text(&in.keySeparator, "text", flagvalue.NotEmpty), "key-separator", `each line is a key, this, and the payload; \t is a tab`)
	flags.VarP(flagvalue.Properties(in.like.Properties), "property", "p", "a property of every message; it may be repeated")
	flags.Var(flagvalue.Duration(&in.like.TTL, time.Millisecond), "ttl", "have each message expire so long after it is stored, or due")
	flags.Var(flagvalue.Duration(&in.like.Delay, 0), "delay", "deliver each message so long after it is sent")
	flags.Var(timeValue(&in.like.DeliverAt, position.ParseTime), "deliver-at", "deliver them at this time (2026-01-31T09:00:00Z)")
	mark(command, ownKeyMark, "ttl") // The plain key is a server's policy.
	command.MarkFlagsMutuallyExclusive("delay", "deliver-at")
	command.MarkFlagsMutuallyExclusive("key", "key-separator")
}

func (in *produceInput) check(flags *pflag.FlagSet) error {
	if in.keySeparator = strings.ReplaceAll(in.keySeparator, `\t`, "\t"); in.format == "json" {
		return cmp.Or(checkDelay(in.like), refuseWith(flags, "input json", "has each line's key in a field", "key-separator"))
	}
	return checkDelay(in.like)
}

func checkDelay(m jsonl.Outgoing) error {
	if m.Delay > maxDelay || time.Until(m.DeliverAt) > maxDelay {
		return errors.New("a message can be delayed for at most 100 years")
	}
	return nil
}

func (in *produceInput) variesByLine() bool { return in.format == "json" || in.keySeparator != "" }

type messageReader struct {
	*produceInput
	lines *textfile.Lines
}

func (in *produceInput) reader(from io.Reader) *messageReader {
	if in.format == "json" {
		return &messageReader{in, textfile.NewLines(from, jsonl.MaxLineBytes, false)}
	}
	return &messageReader{in, textfile.NewLines(from, maxPayloadBytes, in.format == "raw")}
}

// next returns io.EOF after the last.
func (r *messageReader) next() (*pulsar.ProducerMessage, error) {
	line, err := r.lines.Next()
	for err == nil && r.format == "json" && len(bytes.TrimSpace(line)) == 0 {
		line, err = r.lines.Next()
	}
	switch {
	case errors.Is(err, textfile.ErrBareReturns):
		return nil, fmt.Errorf("%w; `tr '\\r' '\\n'` turns those into lines, and --input raw takes it all for one payload", err)
	case errors.Is(err, textfile.ErrNotUTF16):
		return nil, fmt.Errorf("%w; save it as UTF-8, or keep its bytes with --input raw", err)
	case err != nil:
		return nil, err
	}
	own, err := r.parse(line)
	if err != nil {
		return nil, err
	}
	message := &pulsar.ProducerMessage{Payload: own.Payload, Key: cmp.Or(own.Key, r.like.Key), OrderingKey: own.OrderingKey, EventTime: own.EventTime}
	if message.DeliverAfter, message.DeliverAt = own.Delay, own.DeliverAt; own.Delay == 0 && own.DeliverAt.IsZero() {
		message.DeliverAfter, message.DeliverAt = r.like.Delay, r.like.DeliverAt
	}
	if len(own.Properties)+len(r.like.Properties) > 0 || own.TTL+r.like.TTL != 0 {
		message.Properties = map[string]string{}
		for _, from := range []*jsonl.Outgoing{&r.like, &own} {
			if maps.Copy(message.Properties, from.Properties); from.TTL > 0 {
				message.Properties[queue.PropertyTTL] = from.TTL.String()
			}
		}
	}
	return message, nil
}

func (r *messageReader) parse(line []byte) (m jsonl.Outgoing, err error) {
	switch {
	case r.format == "json":
		if m, err = jsonl.Parse(line); err == nil && len(m.Payload) > maxPayloadBytes {
			err = fmt.Errorf("its payload is longer than the limit of %d bytes", maxPayloadBytes)
		}
		return m, cmp.Or(err, checkDelay(m))
	case r.keySeparator == "":
		m.Payload = line
		return m, nil
	}
	key, payload, found := bytes.Cut(line, []byte(r.keySeparator))
	if !found {
		return m, fmt.Errorf("it has no %s to end its key", names.Quote(r.keySeparator))
	}
	m.Key, m.Payload = string(key), payload
	return m, nil
}
