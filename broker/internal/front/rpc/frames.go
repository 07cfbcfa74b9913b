package rpc

import (
	"encoding/binary"
	"math"
)

// Of HTTP/2, whose frames gRPC does not show.
const (
	prefaceBytes, frameHeadBytes = 24, 9

	frameData, frameHeaders, frameReset, frameSettings, frameGoAway, frameContinuation = 0, 1, 3, 4, 7, 9
	flagEndStream, flagEndHeaders, flagPadded                                          = 1, 4, 8

	codeRefusedStream = 7
)

type frame struct {
	kind, flags byte
	stream      uint32
	// bytes leaves out the padding of DATA.
	bytes int
}

func (f frame) endsHeaders() bool {
	return (f.kind == frameHeaders || f.kind == frameContinuation) && f.flags&flagEndHeaders != 0
}

// endsCall is for a frame that the server sends.
func (f frame) endsCall() bool {
	return f.kind == frameReset || f.kind == frameHeaders && f.flags&flagEndStream != 0
}

// frames follows one direction of a connection, as its bytes pass in pieces of any size.
type frames struct {
	// skip is what is left of the client's preface.
	skip int
	// head has room for the size of the padding, which follows it.
	head [frameHeadBytes + 1]byte
	// at is how much of the frame has passed.
	at int
}

// next takes bytes up to the end of a frame, which is returned if they reach it.
func (s *frames) next(p []byte) (used int, f frame, ended bool) {
	if s.skip > 0 {
		used = min(s.skip, len(p))
		s.skip -= used
		return used, f, false
	}
	if s.at < len(s.head) {
		copy(s.head[s.at:], p)
	}
	size := int(binary.BigEndian.Uint32(s.head[:]) >> 8)
	if s.at+len(p) < frameHeadBytes+size {
		s.at += len(p)
		return len(p), f, false
	}
	used, s.at = frameHeadBytes+size-s.at, 0
	f = frame{kind: s.head[3], flags: s.head[4], stream: binary.BigEndian.Uint32(s.head[5:]) & math.MaxInt32, bytes: size}
	if f.kind == frameData && f.flags&flagPadded != 0 {
		f.bytes = max(size-1-int(s.head[frameHeadBytes]), 0)
	}
	return used, f, true
}

// goAway is all that a server need say to turn a connection away with a reason.
func goAway(reason string) []byte {
	frames := []byte{0, 0, 0, frameSettings, 0, 0, 0, 0, 0}
	frames = binary.BigEndian.AppendUint32(frames, uint32(8+len(reason))<<8|frameGoAway)
	frames = append(frames, 0, 0, 0, 0, 0) // No flags, and no stream.
	frames = append(frames, 0, 0, 0, 0, 0, 0, 0, codeRefusedStream)
	return append(frames, reason...)
}
