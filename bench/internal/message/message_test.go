package message

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func numbered(sequence uint64) []byte {
	return append(binary.BigEndian.AppendUint64(nil, sequence), "body"...)
}

func TestArrivals(t *testing.T) {
	for name, c := range map[string]struct {
		arrived []uint64
		failure string
	}{
		"all in order":     {[]uint64{0, 1, 2}, ""},
		"a gap":            {[]uint64{0, 2}, "message 2 arrived when 1 was due"},
		"a duplicate":      {[]uint64{0, 0, 1, 2}, "message 0 arrived when 1 was due"},
		"a late duplicate": {[]uint64{0, 1, 2, 2}, "message 2 arrived when 3 was due"},
		"reordered":        {[]uint64{1, 0, 2}, "message 1 arrived when 0 was due"},
		"a lost tail":      {[]uint64{0, 1}, "only 2 of 3 messages arrived"},
		"one too many":     {[]uint64{0, 1, 2, 3}, "only 3 were sent"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				arrivals := NewArrivals(len(numbered(0)), nil)
				for _, sequence := range c.arrived {
					arrivals.Record(numbered(sequence))
				}
				err := arrivals.Wait(t.Context(), 3)
				if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
					t.Errorf("got %v, want %q", err, c.failure)
				}
			})
		})
	}
}

func TestArrivalsRefuseATruncatedPayload(t *testing.T) {
	arrivals := NewArrivals(100, nil)
	arrivals.Record(numbered(0))
	if arrivals.Wait(t.Context(), 1) == nil {
		t.Error("a short payload passed")
	}
}

func TestWaitEndsWithTheLastOfSlowArrivals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, gap = 5, Patience * 2 / 3
		payloads, arrivals, start := NewPayloads(100, 1), NewArrivals(100, nil), time.Now()
		go func() {
			for range count {
				time.Sleep(gap)
				arrivals.Record(payloads.Next())
			}
		}()
		if err := arrivals.Wait(t.Context(), count); err != nil || time.Since(start) != count*gap {
			t.Errorf("got %v after %v, want nil after %v", err, time.Since(start), count*gap)
		}
	})
}

func TestPayloadsInFlightAreUntouched(t *testing.T) {
	const size, inFlight = 1 << 10, 2 * minRingBytes >> 10
	payloads := NewPayloads(size, inFlight)
	first := payloads.Next()
	want := bytes.Clone(first)
	for range inFlight {
		payloads.Next()
	}
	if !bytes.Equal(first, want) {
		t.Error("a payload was reused while in flight")
	}
}

func TestPayloadsAreIncompressible(t *testing.T) {
	const size, count = 1 << 10, 200
	var compressed bytes.Buffer
	payloads, out := NewPayloads(size, 1), gzip.NewWriter(&compressed)
	for range count {
		_, _ = out.Write(payloads.Next())
	}
	if err := out.Close(); err != nil || compressed.Len() < size*count*99/100 {
		t.Errorf("%d bytes shrank to %d (error: %v)", size*count, compressed.Len(), err)
	}
}
