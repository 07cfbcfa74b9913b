package perf

import (
	"bytes"
	"testing"
)

func TestStampBytes(t *testing.T) {
	const golden = "varvepf\x01" + "\x01\x02\x03\x04\x05\x06\x07\x08" + "\x00\x00\x00\x00\x00\x00\x01\x00" + "\x00\x00\x00\x00\x00\x00\x00\x09"
	written, payload := stamp{0x0102030405060708, 256, 9}, make([]byte, StampBytes)
	written.write(payload)
	want(t, "bytes", string(payload), golden)
	if read, stamped := readStamp(payload); !stamped || read != written {
		t.Fatalf("read %+v, %v", read, stamped)
	}
	for _, foreign := range []string{"", golden[:StampBytes-1], "varvepf\x02" + golden[8:], golden[:16] + "\xff" + golden[17:], golden[:16] + "\x01" + golden[17:]} {
		if _, stamped := readStamp([]byte(foreign)); stamped {
			t.Errorf("%q passes for a stamp", foreign)
		}
	}
}

func FuzzReadStamp(f *testing.F) {
	f.Add(append([]byte(stampMagic), make([]byte, StampBytes)...))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if s, stamped := readStamp(payload); stamped {
			again := make([]byte, StampBytes)
			if s.write(again); !bytes.HasPrefix(payload, again) {
				t.Fatalf("%q is written back as %q", payload, again)
			}
		}
	})
}
