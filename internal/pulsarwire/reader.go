// Package pulsarwire reads and writes the frames of Pulsar's binary protocol.
//
// A frame, big-endian:
//
//	u32 size of all that follows
//	u32 size of the command
//	the command
//	a payload, for SEND and MESSAGE only (see package batch)
package pulsarwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/protoparts"
)

const (
	// ProtocolVersion is the newest version of the protocol that Varve speaks.
	ProtocolVersion = 20
	// MaxMessageBytes is the message size announced to clients.
	MaxMessageBytes = 5 << 20
	// MaxFrameBytes leaves a message room for its command and metadata.
	MaxFrameBytes = MaxMessageBytes + 10<<10
	// BufferBytes is a Reader's buffer, which it has only while there is input. A command that fits is decoded in place.
	BufferBytes = 16 << 10
	// MaxParts bounds the properties, names and ranges of one command.
	MaxParts = 250_000

	sizesBytes = 8
)

// ErrMalformed marks input that breaks the protocol, as opposed to a failing connection.
var ErrMalformed = errors.New("malformed frame")

// Sizes are the checked sizes of a frame's two parts.
type Sizes struct {
	Command, Payload int
}

// Reader takes a frame in steps, so that its caller can find memory for each
// part before that part is read: Next, Command, then Payload if there is one.
type Reader struct {
	in      input
	command pulsarpb.Command
	send    plainSend
}

// NewReader reads frames from r.
func NewReader(r io.Reader) *Reader {
	reader := &Reader{}
	reader.in.reset(r)
	return reader
}

// BytesRead is all that has been taken from the input. It may be called from any goroutine.
func (r *Reader) BytesRead() int64 { return r.in.total.Load() }

// Next waits for a frame of at most maxFrameBytes. It returns io.EOF when the
// input ends between frames.
func (r *Reader) Next(maxFrameBytes int) (Sizes, error) {
	r.command = pulsarpb.Command{}
	if err := r.in.await(); err != nil {
		return Sizes{}, err
	}
	head, err := r.Peek(4)
	if err != nil {
		return Sizes{}, err
	}
	frame := int64(binary.BigEndian.Uint32(head))
	if frame > int64(maxFrameBytes) {
		return Sizes{}, fmt.Errorf("%w: %d bytes is over the limit of %d%s", ErrMalformed, frame, maxFrameBytes, otherProtocol(head))
	}
	if frame <= 4 {
		return Sizes{}, fmt.Errorf("%w: %d bytes cannot hold a command", ErrMalformed, frame)
	}
	if head, err = r.Peek(sizesBytes); err != nil {
		return Sizes{}, err
	}
	command := int64(binary.BigEndian.Uint32(head[4:]))
	if command > frame-4 {
		return Sizes{}, fmt.Errorf("%w: a command of %d bytes does not fit its frame of %d", ErrMalformed, command, frame)
	}
	return Sizes{Command: int(command), Payload: int(frame - 4 - command)}, r.Skip(sizesBytes)
}

// Command decodes the frame's command. The next frame reuses the Command itself,
// and the body of a SEND, but no other.
func (r *Reader) Command(sizes Sizes) (*pulsarpb.Command, error) {
	var encoded []byte
	var err error
	if sizes.Command <= BufferBytes {
		if encoded, err = r.Peek(sizes.Command); err == nil {
			err = r.Skip(sizes.Command)
		}
	} else {
		encoded = make([]byte, sizes.Command)
		err = r.Payload(encoded)
	}
	if err != nil {
		return nil, err
	}
	if r.send.decode(encoded, &r.command) {
		return &r.command, nil
	}
	if len(encoded) > protoparts.LeastBytes*MaxParts && protoparts.Count(r.command.ProtoReflect().Descriptor(), encoded, MaxParts) > MaxParts {
		return nil, fmt.Errorf("%w: the command has more than %d properties, names and ranges, which is the limit", ErrMalformed, MaxParts)
	}
	if err := r.command.UnmarshalVT(encoded); err != nil {
		return nil, fmt.Errorf("%w: cannot decode the command: %w", ErrMalformed, err)
	}
	return &r.command, nil
}

// Peek shows the frame's next n bytes, at most BufferBytes, without taking them.
func (r *Reader) Peek(n int) ([]byte, error) {
	data, err := r.in.peek(n)
	return data, midFrame(err)
}

// Payload fills dst with the frame's next bytes.
func (r *Reader) Payload(dst []byte) error { return midFrame(r.in.fill(dst)) }

// Skip drops the frame's next n bytes.
func (r *Reader) Skip(n int) error { return midFrame(r.in.skip(n)) }

// Unread is what has been read ahead of the last frame, for whoever takes the input over.
func (r *Reader) Unread() io.Reader { return bytes.NewReader(r.in.unread) }

func midFrame(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: truncated, since the connection ended inside it", ErrMalformed)
	}
	return err
}

// otherProtocol recognises the usual reasons for an absurd frame size.
func otherProtocol(head []byte) string {
	switch string(head) {
	case "GET ", "PUT ", "POST", "HEAD", "DELE", "PRI ":
		return " (this looks like HTTP, which has its own port)"
	}
	if head[0] == 0x16 && head[1] == 0x03 {
		return " (this looks like TLS, which this port does not speak)"
	}
	return ""
}
