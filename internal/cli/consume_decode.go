package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/metastore"
)

const (
	// maxDecoders bounds the versions that are remembered. A message may name any.
	maxDecoders = 2000
	// A message that names no version is tried with so many of the latest, which are asked for again after guessFor.
	maxGuesses, guessFor = 8, time.Minute
	leastPatience        = 100 * time.Millisecond
)

// decoder turns each message into JSON by the version of the schema that it names.
type decoder struct {
	access       *access
	server       endpoint
	topic        string
	littleEndian bool
	warnings     io.Writer

	// schemas has nil for a version that is printed as it is.
	schemas map[int64]*schema.Schema
	// guesses are for messages that name none, latest first.
	guesses []*schema.Schema
	guessed time.Time
	// patience is how long after that a message which fits none has them asked for again. It grows while that does not help.
	patience time.Duration
	warned   bool
	line     []byte
}

// jsonOf is nil for a payload that cannot be decoded. It is good until the next call.
func (d *decoder) jsonOf(ctx context.Context, message pulsar.Message) (line []byte, err error) {
	if d == nil {
		return nil, nil
	}
	version, m := pulsarwire.ParseVersion(message.SchemaVersion()), schema.Message{Payload: message.Payload(), Key: message.Key(), LittleEndian: d.littleEndian}
	if version == schema.NoVersion {
		return d.guess(ctx, m), nil
	}
	s, known := d.schemas[version]
	if !known {
		if s, err = d.fetch(ctx, version); err != nil {
			return nil, fmt.Errorf("cannot get version %d of the topic's schema, which --raw does without: %w", version, err)
		} else if len(d.schemas) >= maxDecoders {
			clear(d.schemas)
		}
		d.schemas[version] = s
	}
	if s == nil {
		return nil, nil
	}
	if d.line, err = s.AppendJSON(d.line[:0], m); err != nil {
		d.warn(fmt.Sprintf("message %v does not fit version %d of its schema: %v", message.ID(), version, err))
		return nil, nil
	}
	return d.line, nil
}

// guess is for Go's client, which names no version in a message that it does not batch. A topic with no
// schema must be readable whatever happens, so no failure counts.
func (d *decoder) guess(ctx context.Context, m schema.Message) []byte {
	if time.Since(d.guessed) > guessFor {
		d.renewGuesses(ctx)
	}
	line, fits := d.tryGuesses(m)
	// It may have a version that is newer than the guesses.
	if !fits && len(d.guesses) > 0 && time.Since(d.guessed) >= d.patience {
		d.renewGuesses(ctx)
		if line, fits = d.tryGuesses(m); fits {
			d.patience = 0
		} else {
			d.patience = min(max(2*d.patience, leastPatience), guessFor)
		}
	}
	return line
}

func (d *decoder) tryGuesses(m schema.Message) (line []byte, fits bool) {
	for _, s := range d.guesses {
		if line, err := s.AppendJSON(d.line[:0], m); err == nil {
			d.line = line
			return line, true
		}
	}
	return nil, false
}

// renewGuesses keeps the old ones if the server does not answer.
func (d *decoder) renewGuesses(ctx context.Context) {
	defer func() { d.guessed = time.Now() }()
	var guesses []*schema.Schema
	for wanted := []byte(nil); len(guesses) < maxGuesses; {
		reply, _ := d.ask(ctx, wanted)
		if reply.GetSchema() == nil && reply.GetCode() != pulsarpb.Code_CODE_TOPIC_NOT_FOUND && len(d.guesses) > 0 {
			return
		}
		s, _ := decoderOf(reply.GetSchema())
		if s == nil {
			break
		}
		guesses, wanted = append(guesses, s), pulsarwire.WireVersion(pulsarwire.ParseVersion(reply.GetVersion())-1)
	}
	d.guesses = guesses
}

// decoderOf gives nil for a schema that says nothing about a payload.
func decoderOf(wire *pulsarpb.Schema) (*schema.Schema, error) {
	info := pulsarwire.ParseSchema(wire)
	if info == nil || info.Type == schema.None || info.Type == schema.External {
		return nil, nil
	}
	return schema.Parse(*info)
}

func (d *decoder) warn(problem string) {
	if !d.warned {
		_, _ = fmt.Fprintf(d.warnings, "varve: %s; such messages are printed as they are\n", printable(problem))
	}
	d.warned = true
}

// fetch waits for a server that is restarting, as the client does.
func (d *decoder) fetch(ctx context.Context, version int64) (*schema.Schema, error) {
	for retry, began := 0, time.Now(); ; retry++ {
		reply, err := d.ask(ctx, pulsarwire.WireVersion(version))
		if reply.GetSchema() != nil {
			return decoderOf(reply.GetSchema())
		}
		if reply.GetCode() == pulsarpb.Code_CODE_TOPIC_NOT_FOUND {
			d.warn(reply.GetReason())
			return nil, nil
		}
		if err == nil {
			err = &refusedError{Reason: reply.GetReason()}
		}
		if metastore.Sleep(ctx, loop.Backoff(retry)); ctx.Err() != nil || time.Since(began) > adminTimeout || reply.GetCode() == pulsarpb.Code_CODE_AUTHORIZATION {
			return nil, err
		}
	}
}

// ask makes a connection of its own, since the client keeps schemas to itself. A nil version is the latest.
func (d *decoder) ask(ctx context.Context, version []byte) (reply *pulsarpb.GetSchemaReply, err error) {
	for _, member := range d.server.members() {
		if reply, err = d.askOne(ctx, member, version); err == nil {
			break
		}
	}
	return reply, err
}

func (d *decoder) askOne(ctx context.Context, server endpoint, version []byte) (*pulsarpb.GetSchemaReply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, silence(server, dialTimeout))
	defer cancel()
	token, err := d.access.token()
	if err != nil {
		return nil, err
	}
	socket, err := d.access.dial(ctx, server)
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()
	command, err := greet(socket, token)
	if err == nil && command.Failure == nil {
		_, err = socket.Write(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_GET_SCHEMA.Enum(), GetSchema: &pulsarpb.GetSchema{
			Request: new(uint64(1)), Topic: &d.topic, Version: version, DeletedToo: new(true),
		}}, 0))
	}
	for reader := pulsarwire.NewReader(socket); err == nil && command.GetSchemaReply == nil; {
		if command.Failure != nil {
			return nil, &refusedError{Reason: command.Failure.GetReason()}
		}
		var sizes pulsarwire.Sizes
		if sizes, err = reader.Next(pulsarwire.MaxFrameBytes); err == nil {
			command, err = reader.Command(sizes)
		}
	}
	return command.GetGetSchemaReply(), err
}
