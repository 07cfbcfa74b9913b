package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// MaxLineBytes has room for the largest message, though each of its bytes be written like \u0000.
const MaxLineBytes = 32 << 20

// Outgoing is a message that is to be published.
type Outgoing struct {
	Content
	Delay, TTL time.Duration
	DeliverAt  time.Time
}

// Parse ignores the fields that a server assigns, and refuses any that it does not know.
func Parse(text []byte) (m Outgoing, err error) {
	if !utf8.Valid(text) {
		return m, errors.New("it is not UTF-8; save the file as that, or put such bytes in payloadBase64")
	}
	var whole json.RawMessage
	if err := json.Unmarshal(text, &whole); err != nil {
		return m, fmt.Errorf("it is not a whole JSON object: %w; `jq -c` puts each on one line", err)
	}
	givenAs := map[string]string{}
	err = eachField(whole, func(name string, value json.RawMessage) error {
		if isNull(value) && name != "payload" && isKnown(name) {
			return nil
		}
		subject := strings.TrimSuffix(name, "Base64")
		if name == "deliverAt" {
			subject = "delay"
		}
		if other := givenAs[subject]; other != "" {
			return fmt.Errorf("it has both %s and %s", other, name)
		}
		givenAs[subject] = name
		if isText := name == "key" || name == "orderingKey" || name == "properties" || name == "payload" && value[0] == '"'; isText && hasLoneSurrogate(value) {
			return fmt.Errorf(`%s has an escape such as \ud83d that is half of a character; put bytes that are not text in base64`, name)
		}
		return m.take(name, value)
	})
	if err == nil && givenAs["payload"] == "" {
		err = errors.New(`it has no payload or payloadBase64; "payload": null is a message with no value`)
	}
	return m, err
}

// hasLoneSurrogate takes valid JSON, in which decoding would turn one into U+FFFD.
func hasLoneSurrogate(value []byte) bool {
	unitAt := func(escape []byte) rune {
		if !bytes.HasPrefix(escape, []byte(`\u`)) {
			return 0
		}
		unit, _ := strconv.ParseUint(string(escape[2:6]), 16, 16)
		return rune(unit)
	}
	for at := bytes.IndexByte(value, '\\'); at >= 0; at = bytes.IndexByte(value, '\\') {
		if unit := unitAt(value[at:]); utf16.IsSurrogate(unit) {
			if at += len(`\ud83d`); utf16.DecodeRune(unit, unitAt(value[at:])) == utf8.RuneError {
				return true
			}
		}
		value = value[at+2:]
	}
	return false
}

var errUnknownField = errors.New("unknown field")

func isKnown(name string) bool {
	return !errors.Is(new(Outgoing).take(name, []byte("null")), errUnknownField)
}

func (m *Outgoing) take(name string, value json.RawMessage) (err error) {
	switch name {
	case "payload":
		m.Payload = payloadOf(value)
	case "payloadBase64":
		m.Payload, err = parsedText(value, fromBase64[[]byte])
	case "key":
		m.Key, err = scalarText(value)
	case "keyBase64":
		m.Key, err = parsedText(value, fromBase64[string])
	case "orderingKey":
		m.OrderingKey, err = scalarText(value)
	case "orderingKeyBase64":
		m.OrderingKey, err = parsedText(value, fromBase64[string])
	case "properties":
		m.Properties, err = propertiesOf(value)
	case "eventTime":
		m.EventTime, err = parsedText(value, parseTime)
	case "deliverAt":
		m.DeliverAt, err = parsedText(value, parseTime)
	case "delay":
		if m.Delay, err = parsedText(value, units.ParseDuration); m.Delay == 0 {
			m.DeliverAt = time.Unix(0, 0) // No delay is the line's own too, and a flag's must not replace it.
		}
	case "ttl":
		m.TTL, err = parsedText(value, units.ParseDuration)
	case "topic", "id", "batchIndex", "producer", "publishTime", "decoded":
	case "encryptedEntryBase64":
		err = errors.New("an encrypted entry cannot be published again")
	default:
		return fmt.Errorf("%w %s; a line has payload, key, properties, eventTime, delay, deliverAt and ttl. If each line is itself a payload, leave out --input json",
			errUnknownField, names.Quote(name))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// eachField takes valid JSON. Decoding into a map would hide a name that is there twice.
func eachField(object json.RawMessage, visit func(name string, value json.RawMessage) error) error {
	if object[0] != '{' {
		return errors.New("it is not a JSON object; `jq -c '.[]'` turns an array into lines")
	}
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	for _, _ = decoder.Token(); decoder.More(); {
		token, _ := decoder.Token()
		name, _ := token.(string)
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		} else if seen[name] {
			return fmt.Errorf("it has %s twice", names.Quote(name))
		} else if err := visit(name, value); err != nil {
			return err
		}
		seen[name] = true
	}
	return nil
}

func isNull(value json.RawMessage) bool { return string(value) == "null" }

// payloadOf is a string's text, and any other value as it is written.
func payloadOf(value json.RawMessage) []byte {
	var text string
	if isNull(value) {
		return nil
	} else if value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return append([]byte{}, text...)
	}
	return value
}

// scalarText takes a number or a truth value as it is written.
func scalarText(value json.RawMessage) (string, error) {
	if value[0] == '{' || value[0] == '[' || isNull(value) {
		return "", fmt.Errorf("%s is not text", names.Quote(string(value)))
	}
	return string(payloadOf(value)), nil
}

func parsedText[T any](value json.RawMessage, parse func(string) (T, error)) (parsed T, err error) {
	text, err := scalarText(value)
	if err != nil {
		return parsed, err
	}
	return parse(text)
}

func fromBase64[T string | []byte](text string) (T, error) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	return T(decoded), err
}

func propertiesOf(value json.RawMessage) (map[string]string, error) {
	if value[0] != '{' {
		return nil, errors.New(`it is not an object like {"name": "value"}`)
	}
	properties := map[string]string{}
	return properties, eachField(value, func(name string, value json.RawMessage) (err error) {
		if isNull(value) {
			return nil
		} else if properties[name], err = scalarText(value); err != nil {
			return fmt.Errorf("%s: %w", names.Quote(name), err)
		}
		return nil
	})
}

// parseTime takes no number and no time without a zone, since either has several readings. The client keeps nanoseconds in 64 bits.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil && at.Unix() >= 0 && at.Year() <= 2200 {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time like 2026-01-31T09:00:00Z, with its zone, from 1970 to 2200", names.Quote(text))
}
