package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// Message is what a schema describes.
type Message struct {
	Payload []byte
	// Key counts only for a KEY_VALUE schema that separates it.
	Key string
	// LittleEndian is how Go's client writes a primitive integer, unlike the others.
	LittleEndian bool
}

// maxJSONFor bounds a decoded message, in which a few bytes can stand for any number of nulls or defaults.
func maxJSONFor(payload []byte) int {
	const least, perByte, most = 2 * MaxBytes, 256, 64 << 20
	return min(least+perByte*len(payload), most)
}

func errTooLong(limit int) error {
	return fmt.Errorf("it comes to over %d MiB as JSON, which is the limit for its size", limit>>20)
}

// AppendJSON adds a message as JSON on one line. Bytes are in base64.
func (s *Schema) AppendJSON(to []byte, m Message) ([]byte, error) {
	decoded, err := s.appendJSON(to, m)
	if err != nil && len(m.Payload) == 0 {
		return append(to, "null"...), nil
	} else if err != nil {
		return to, err
	}
	return decoded, nil
}

func (s *Schema) appendJSON(to []byte, m Message) ([]byte, error) {
	switch s.Type {
	case None, External:
		return appendBytes(to, m.Payload), nil
	case String:
		return appendText(to, m.Payload)
	case JSON:
		return appendCompact(to, m.Payload)
	case Avro:
		return appendAvro(to, s.avro, m.Payload)
	case ProtobufNative:
		return appendProtobuf(to, s.message, m.Payload)
	case Protobuf:
		if described := s.described(); described != nil {
			return appendProtobuf(to, described, m.Payload)
		}
		return appendByNumber(to, m.Payload)
	case KeyValue:
		return s.appendPair(to, m)
	}
	return appendPrimitive(to, s.Type, m)
}

func (s *Schema) appendPair(to []byte, m Message) (_ []byte, err error) {
	parts := [2][]byte{nil, m.Payload}
	if !s.separated {
		if parts, err = splitPair(m.Payload); err != nil {
			return nil, err
		}
	} else if m.Key != "" {
		// Java's client puts the key in base64, and C++'s does not.
		if parts[0], err = base64.StdEncoding.DecodeString(m.Key); err == nil {
			_, err = s.key.appendJSON(nil, Message{Payload: parts[0]})
		}
		if err != nil {
			parts[0] = []byte(m.Key)
		}
	}
	for i, side := range []*Schema{s.key, s.value} {
		if to = append(to, [2]string{`{"key":`, `,"value":`}[i]...); parts[i] == nil {
			to = append(to, "null"...)
		} else if to, err = side.AppendJSON(to, Message{Payload: parts[i], LittleEndian: m.LittleEndian}); err != nil {
			return nil, within(sides[i], err)
		}
	}
	return append(to, '}'), nil
}

var primitiveBytes = map[Type]int{
	Boolean: 1, Int8: 1, Int16: 2, Int32: 4, Int64: 8, Float: 4, Double: 8,
	Date: 8, Time: 8, Timestamp: 8, Instant: 12, LocalDate: 8, LocalTime: 8, LocalDateTime: 16,
}

func appendPrimitive(to []byte, kind Type, m Message) ([]byte, error) {
	data := slices.Clone(m.Payload)
	if len(data) != primitiveBytes[kind] {
		return nil, fmt.Errorf("it has %d bytes, and a value of %v has %d", len(data), kind, primitiveBytes[kind])
	}
	if m.LittleEndian && kind >= Int16 && kind <= Int64 {
		slices.Reverse(data)
	}
	n := int64(int8(data[0]))
	for _, b := range data[1:min(len(data), 8)] {
		n = n<<8 | int64(b)
	}
	const daySeconds, localTime = 24 * 60 * 60, "15:04:05.999999999"
	moment := func(seconds, nanos int64, layout string) ([]byte, error) {
		return strconv.AppendQuote(to, time.Unix(seconds, nanos).UTC().Format(layout)), nil
	}
	switch kind {
	case Boolean:
		return strconv.AppendBool(to, n != 0), nil
	case Float:
		return appendFloat(to, float64(math.Float32frombits(uint32(n))), 32), nil
	case Double:
		return appendFloat(to, math.Float64frombits(uint64(n)), 64), nil
	case Date, Time, Timestamp:
		return moment(n/1000, n%1000*1e6, time.RFC3339Nano)
	case Instant:
		return moment(n, int64(binary.BigEndian.Uint32(data[8:])), time.RFC3339Nano)
	case LocalDate:
		return moment(n*daySeconds, 0, time.DateOnly)
	case LocalTime:
		return moment(0, n, localTime)
	case LocalDateTime:
		return moment(n*daySeconds, int64(binary.BigEndian.Uint64(data[8:])), time.DateOnly+"T"+localTime)
	}
	return strconv.AppendInt(to, n, 10), nil
}

// appendFloat quotes what JSON has no number for.
func appendFloat(to []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strconv.AppendQuote(to, fmt.Sprint(f))
	}
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(to, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(to, f, 'f', -1, bits)
}

func appendBytes(to, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(to, '"'), data), '"')
}

func appendText(to, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("a string is not UTF-8")
	}
	return appendQuoted(to, string(text)), nil
}

func appendQuoted(to []byte, text string) []byte {
	to = append(to, '"')
	for _, b := range []byte(text) {
		switch {
		case b == '"' || b == '\\':
			to = append(to, '\\', b)
		case b == '\n':
			to = append(to, `\n`...)
		case b < ' ':
			to = fmt.Appendf(to, `\u%04x`, b)
		default:
			to = append(to, b)
		}
	}
	return append(to, '"')
}

func appendCompact(to, text []byte) ([]byte, error) {
	buffer := bytes.NewBuffer(to)
	err := json.Compact(buffer, text)
	return buffer.Bytes(), err
}

// separate puts a comma before all but the first member of an object or an array.
func separate(to []byte) []byte {
	if last := to[len(to)-1]; last == '{' || last == '[' {
		return to
	}
	return append(to, ',')
}
