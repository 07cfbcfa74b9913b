// Package jsonl is a message as a line of JSON: what `consume` and `offload export` write, and `produce` reads.
package jsonl

import (
	"bytes"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/cli/terminal"
)

// Content is the part of a message that its producer chose.
type Content struct {
	Key, OrderingKey string
	Properties       map[string]string
	EventTime        time.Time
	// Payload is nil for a message with no value, which is not an empty one.
	Payload []byte
}

// Stored is a message that was read from a topic.
type Stored struct {
	Content
	Topic, ID, Producer string
	BatchIndex          *int
	PublishTime         time.Time
	// Decoded is the payload as JSON, by its schema.
	Decoded []byte
	// Encrypted is an entry as its producer sent it, with the metadata that decrypting takes. It has no Content.
	Encrypted []byte
}

// line has each run of bytes as text if it is UTF-8, and otherwise in base64.
type line struct {
	Topic             string            `json:"topic"`
	ID                string            `json:"id"`
	BatchIndex        *int              `json:"batchIndex,omitempty"`
	Producer          string            `json:"producer"`
	PublishTime       string            `json:"publishTime"`
	EventTime         string            `json:"eventTime,omitempty"`
	Key               string            `json:"key,omitempty"`
	KeyBase64         []byte            `json:"keyBase64,omitempty"`
	OrderingKey       string            `json:"orderingKey,omitempty"`
	OrderingKeyBase64 []byte            `json:"orderingKeyBase64,omitempty"`
	Properties        map[string]string `json:"properties,omitempty"`
	Payload           any               `json:"payload,omitempty"`
	PayloadBase64     []byte            `json:"payloadBase64,omitempty"`
	Decoded           json.RawMessage   `json:"decoded,omitempty"`
	Encrypted         []byte            `json:"encryptedEntryBase64,omitempty"`
}

// Append adds the line, with its newline. It is safe to show on a terminal.
func (m *Stored) Append(to []byte) []byte {
	l := line{
		Topic: m.Topic, ID: m.ID, BatchIndex: m.BatchIndex, Producer: m.Producer, PublishTime: stamp(m.PublishTime), EventTime: stamp(m.EventTime),
		Properties: m.Properties, Encrypted: m.Encrypted,
	}
	l.Key, l.KeyBase64 = textOrBytes(m.Key)
	l.OrderingKey, l.OrderingKeyBase64 = textOrBytes(m.OrderingKey)
	switch {
	case m.Encrypted != nil:
	case m.Payload == nil:
		l.Payload = json.RawMessage("null")
	case utf8.Valid(m.Payload):
		l.Payload = string(m.Payload)
	default:
		l.PayloadBase64 = m.Payload
	}
	if m.Decoded != nil && json.Valid(m.Decoded) {
		l.Decoded = m.Decoded
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(l) // It holds only text, and JSON that has been checked.
	return terminal.AppendJSON(to, encoded.Bytes())
}

func textOrBytes(text string) (string, []byte) {
	if utf8.ValidString(text) {
		return text, nil
	}
	return "", []byte(text)
}

// stamp is empty for the start of 1970, which is how Pulsar says that there is no time.
func stamp(at time.Time) string {
	if at.UnixMilli() <= 0 {
		return ""
	}
	return at.UTC().Format("2006-01-02T15:04:05.000Z")
}
