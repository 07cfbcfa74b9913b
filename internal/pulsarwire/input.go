package pulsarwire

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

type buffer = [BufferBytes]byte

var spareBuffers = sync.Pool{New: func() any { return new(buffer) }}

// input is a buffered reader that has no buffer while it waits between frames, so that an idle connection costs little.
type input struct {
	from io.Reader
	// socket is set if from is a plain one, and tryRead is then what it is asked to call.
	socket  syscall.RawConn
	tryRead func(fd uintptr) bool
	tried   error
	// first is what any other reader waits with.
	first [64]byte

	buffer *buffer
	unread []byte // A part of buffer.
	total  atomic.Int64
}

func (in *input) reset(from io.Reader) {
	in.from = from
	if plain, ok := from.(*net.TCPConn); ok {
		in.socket, _ = plain.SyscallConn() // It stays nil for one that cannot be read at all.
		in.tryRead = in.readIfReady
	}
}

// await returns once there is something unread.
func (in *input) await() error {
	if len(in.unread) > 0 {
		return nil
	}
	if in.socket != nil {
		if err := in.socket.Read(in.tryRead); err != nil {
			return err
		}
		return in.tried
	}
	in.release()
	n, err := io.ReadAtLeast(in.from, in.first[:], 1)
	if err == nil {
		in.unread = in.borrow()[:n]
		copy(in.unread, in.first[:n])
		in.total.Add(int64(n))
	}
	return err
}

func (in *input) readIfReady(fd uintptr) (done bool) {
	for {
		switch n, err := syscall.Read(int(fd), in.borrow()[:]); {
		case errors.Is(err, syscall.EINTR):
			continue
		case errors.Is(err, syscall.EAGAIN):
			in.release()
			return false
		case err != nil:
			in.tried = os.NewSyscallError("read", err)
		case n == 0:
			in.tried = io.EOF
		default:
			in.unread, in.tried = in.buffer[:n], nil
			in.total.Add(int64(n))
		}
		return true
	}
}

func (in *input) borrow() *buffer {
	if in.buffer == nil {
		in.buffer = spareBuffers.Get().(*buffer)
	}
	return in.buffer
}

func (in *input) release() {
	if in.buffer != nil {
		spareBuffers.Put(in.buffer)
		in.buffer, in.unread = nil, nil
	}
}

// peek takes at most BufferBytes.
func (in *input) peek(n int) ([]byte, error) {
	if len(in.unread) < n {
		held := copy(in.borrow()[:], in.unread)
		more, err := in.readAtLeast(in.buffer[held:], n-held)
		if in.unread = in.buffer[:held+more]; err != nil {
			return nil, err
		}
	}
	return in.unread[:n], nil
}

func (in *input) skip(n int) error {
	for n > 0 {
		if _, err := in.peek(1); err != nil {
			return err
		}
		step := min(n, len(in.unread))
		in.unread, n = in.unread[step:], n-step
	}
	return nil
}

// fill reads what is large straight into dst.
func (in *input) fill(dst []byte) error {
	held := copy(dst, in.unread)
	if dst, in.unread = dst[held:], in.unread[held:]; len(dst) >= BufferBytes {
		_, err := in.readAtLeast(dst, len(dst))
		return err
	}
	rest, err := in.peek(len(dst))
	in.unread = in.unread[copy(dst, rest):]
	return err
}

// readAtLeast counts bytes as they come, since a frame that arrives slowly is not silence.
func (in *input) readAtLeast(dst []byte, least int) (read int, err error) {
	for n := 0; read < least; read += n {
		if n, err = io.ReadAtLeast(in.from, dst[read:], 1); err != nil {
			break
		}
		in.total.Add(int64(n))
	}
	return read, err
}
