package admin

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// entryReply sends an entry as Pulsar does: its bytes decompressed, and its metadata as headers.
func entryReply(e entry.Entry, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	metadata, body, err := batch.Unpack(e.Payload)
	if err != nil {
		return nil, refuse(http.StatusUnprocessableEntity, "entry %v is stored as its producer sent it, but: %v", e.ID, err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), entryHeaders(e.ID, metadata, len(body)))
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		limitReplyTime(w)
		_, _ = w.Write(body) // It fails only if the client has gone.
	}), nil
}

// entryHeaders holds only printable ASCII, whatever the producer wrote.
func entryHeaders(id entry.ID, m *pulsarpb.Metadata, bodyBytes int) http.Header {
	headers := http.Header{}
	// Java's client compares names in Pulsar's own case, which Header.Set would change.
	set := func(present bool, name string, value any) {
		if present {
			headers["X-Pulsar-"+name] = []string{escapeUnprintable(fmt.Sprint(value))}
		}
	}
	encrypted := len(m.GetEncryptionKeys()) > 0
	set(true, "Message-ID", id)
	set(true, "producer-name", m.GetProducer())
	set(true, "sequence-id", m.GetSequence())
	set(m.HighestSequence != nil, "highest-sequence-id", m.GetHighestSequence())
	set(true, "publish-time", formatTime(time.UnixMilli(int64(m.GetPublishMillis()))))
	set(m.GetEventMillis() > 0, "event-time", formatTime(time.UnixMilli(int64(m.GetEventMillis()))))
	set(m.GetDeliverAtMillis() > 0, "deliver-at-time", formatTime(time.UnixMilli(m.GetDeliverAtMillis())))
	set(encrypted, "Is-Encrypted", true)
	// A client would try to split the ciphertext.
	set(m.BatchSize != nil && !encrypted, "num-batch-message", m.GetBatchSize())
	set(m.BatchSize != nil && !encrypted, "batch-size", bodyBytes)
	set(m.OrderingKey != nil, "Base64-ordering-key", base64.StdEncoding.EncodeToString(m.GetOrderingKey()))
	set(m.GetChunks() > 1, "uuid", m.GetChunkedId())
	set(m.GetChunks() > 1, "num-chunks-from-msg", m.GetChunks())
	set(m.GetChunks() > 1, "total-chunk-msg-size", m.GetChunkedBytes())
	set(m.GetChunks() > 1, "chunk-id", m.GetChunk())

	key, isBase64 := m.GetKey(), m.GetKeyIsBase64()
	if !isBase64 && key != strings.TrimSpace(escapeUnprintable(key)) {
		key, isBase64 = base64.StdEncoding.EncodeToString([]byte(key)), true
	}
	set(m.Key != nil, "partition-key", key)
	set(m.Key != nil, "partition-key-b64-encoded", isBase64)

	properties := map[string]string{}
	for _, property := range m.GetProperties() {
		properties[property.GetKey()] = property.GetValue()
	}
	encoded, _ := json.Marshal(properties) // Strings always encode.
	set(len(properties) > 0, "PROPERTY", string(encoded))
	return headers
}

// escapeUnprintable uses JSON's escapes, so that JSON keeps its meaning.
func escapeUnprintable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r >= ' ' && r <= '~' {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z07:00") }
