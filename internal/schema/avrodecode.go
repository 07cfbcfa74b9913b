package schema

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// A decimal past maxDecimal in bytes or in scale is left as bytes.
const maxDecimal = 1 << 10

var errShort = errors.New("the message ends too soon")

// avroDecoder reads zeros once it has failed.
type avroDecoder struct {
	in, out []byte
	// limit is how far out may grow past start.
	start, limit int
	err          error
}

func appendAvro(to []byte, t *avroType, payload []byte) ([]byte, error) {
	d := &avroDecoder{in: payload, out: to, start: len(to), limit: maxJSONFor(payload)}
	if d.value(t, 0); d.err == nil && len(d.in) > 0 {
		return nil, fmt.Errorf("%d bytes are left over", len(d.in))
	}
	return d.out, d.err
}

func (d *avroDecoder) fail(err error) {
	if d.in = nil; d.err == nil {
		d.err = err
	}
}

func (d *avroDecoder) long() int64 {
	n, size := binary.Varint(d.in)
	if size <= 0 {
		d.fail(errShort)
		return 0
	}
	d.in = d.in[size:]
	return n
}

// take gives enough zeros for a number if the message is short.
func (d *avroDecoder) take(size int64) []byte {
	if size < 0 || size > int64(len(d.in)) {
		d.fail(errShort)
		return make([]byte, 8)
	}
	taken := d.in[:size]
	d.in = d.in[size:]
	return taken
}

func (d *avroDecoder) choice(among int, t *avroType) (index int64, valid bool) {
	if index = d.long(); index < 0 || index >= int64(among) {
		d.fail(fmt.Errorf("%v has no choice %d", t, index))
	}
	return index, d.err == nil
}

func (d *avroDecoder) text() {
	if out, err := appendText(d.out, d.take(d.long())); err != nil {
		d.fail(err)
	} else {
		d.out = out
	}
}

// value writes a union as its branch's value, with nothing around it.
func (d *avroDecoder) value(t *avroType, depth int) {
	if depth > maxDepth {
		d.fail(fmt.Errorf("it is nested more than %d deep", maxDepth))
		return
	} else if len(d.out)-d.start > d.limit {
		d.fail(errTooLong(d.limit))
		return
	}
	switch t.kind {
	case "null":
		d.out = append(d.out, "null"...)
	case "boolean":
		d.out = strconv.AppendBool(d.out, d.take(1)[0] != 0)
	case "int", "long":
		d.out = strconv.AppendInt(d.out, d.long(), 10)
	case "float":
		d.out = appendFloat(d.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(d.take(4)))), 32)
	case "double":
		d.out = appendFloat(d.out, math.Float64frombits(binary.LittleEndian.Uint64(d.take(8))), 64)
	case "string":
		d.text()
	case "bytes":
		d.out = t.appendBytes(d.out, d.take(d.long()))
	case "fixed":
		d.out = t.appendBytes(d.out, d.take(int64(t.size)))
	case "enum":
		if index, valid := d.choice(len(t.symbols), t); valid {
			d.out = appendQuoted(d.out, t.symbols[index])
		}
	case "union":
		if index, valid := d.choice(len(t.branches), t); valid {
			d.value(t.branches[index], depth+1)
		}
	case "record":
		d.record(t, depth)
	default:
		d.collection(t, depth)
	}
}

func (d *avroDecoder) record(t *avroType, depth int) {
	d.out = append(d.out, '{')
	for _, f := range t.fields {
		d.out = append(appendQuoted(separate(d.out), f.name), ':')
		if d.value(f.of, depth+1); d.err != nil {
			d.err = within(f.name, d.err)
			return
		}
	}
	d.out = append(d.out, '}')
}

// collection reads blocks of items until an empty one. A negative count is followed by the block's size.
func (d *avroDecoder) collection(t *avroType, depth int) {
	brackets := "[]"
	if t.kind == "map" {
		brackets = "{}"
	}
	d.out = append(d.out, brackets[0])
	for count := d.long(); count != 0; count = d.long() {
		if count < 0 {
			count, _ = -count, d.long()
		}
		for ; count > 0 && d.err == nil; count-- {
			if d.out = separate(d.out); t.kind == "map" {
				d.text()
				d.out = append(d.out, ':')
			}
			d.value(t.items, depth+1)
		}
	}
	d.out = append(d.out, brackets[1])
}

func (t *avroType) appendBytes(to, data []byte) []byte {
	number, _ := t.attributes["scale"].(json.Number)
	scale, _ := number.Int64()
	if t.attributes["logicalType"] != "decimal" || len(data) == 0 || len(data) > maxDecimal || scale < 0 || scale > maxDecimal {
		return appendBytes(to, data)
	}
	unscaled := new(big.Int).SetBytes(data)
	if data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return append(to, new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(scale), nil)).FloatString(int(scale))...)
}
