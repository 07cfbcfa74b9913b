//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const limitedTopics, limitedSchemas = "/admin/v2/persistent/public/default/", "/admin/v2/schemas/public/default/"

func (s limited) wantReply(method, path, body string, status int, words string) {
	s.t.Helper()
	if got, reply := s.request(method, path, body); got != status || !strings.Contains(reply, words) {
		s.t.Errorf("%s %.80s: got %d, %.300s; want %d with %q", method, path, got, reply, status, words)
	}
}

func (s limited) httpRequests() {
	s.wantReply("PUT", limitedTopics+"http", strings.Repeat(" ", 64<<10), http.StatusNoContent, "")
	s.wantReply("PUT", limitedTopics+"other", strings.Repeat(" ", 64<<10+1), http.StatusRequestEntityTooLarge, "at most 65536 bytes")
	s.wantReply("PUT", limitedTopics+strings.Repeat("n", 513), "", http.StatusPreconditionFailed, "the limit is 512")
	s.wantReply("PUT", limitedTopics+"wide/partitions", "10000", http.StatusNoContent, "")
	s.wantReply("POST", limitedTopics+"wide/partitions", "10001", http.StatusUnprocessableEntity, "at most 10000 partitions")
	half := strings.Repeat("v", 40<<10)
	s.wantReply("PUT", limitedTopics+"http/properties", `{"a":"`+half+`"}`, http.StatusNoContent, "")
	s.wantReply("PUT", limitedTopics+"http/properties", `{"b":"`+half+`"}`, http.StatusNotAcceptable, "the limit is 65536")

	// None of these is waited for, and the last does not say how long it is.
	const rest = " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
	for sent, reason := range map[string]string{
		"POST " + limitedTopics + "http/messages" + rest + "Content-Length: 1000000000000\r\n\r\n":                                                "at most 1048576 bytes",
		"POST " + limitedSchemas + "http/schema" + rest + "Content-Length: 3145729\r\n\r\n":                                                       "at most 3145728 bytes",
		"GET /" + rest + "Padding: " + strings.Repeat("x", 70<<10):                                                                                "431 Request Header Fields Too Large",
		"PUT " + limitedTopics + "other" + rest + "Transfer-Encoding: chunked\r\n\r\n10001\r\n" + strings.Repeat(" ", 64<<10+1) + "\r\n0\r\n\r\n": "at most 65536 bytes",
	} {
		wantParts(s.t, s.rest(s.dialAndSay(s.http, sent)), reason)
	}
}

func nestedArrays(depth int) string {
	return strings.Repeat(`{"type":"array","items":`, depth) + `"null"` + strings.Repeat("}", depth)
}

func (s limited) schemas() {
	upload := func(topic, kind, definition string, status int, words string) {
		s.t.Helper()
		body := surely(json.Marshal(map[string]string{"type": kind, "schema": definition}))(s.t)
		s.wantReply("POST", limitedSchemas+topic+"/schema", string(body), status, words)
	}
	upload("large", "EXTERNAL", strings.Repeat("x", 1<<20), http.StatusOK, "")
	upload("large", "EXTERNAL", strings.Repeat("x", 1<<20+1), http.StatusUnprocessableEntity, "the limit is 1048576")
	upload("deep", "AVRO", nestedArrays(200), http.StatusOK, "")
	upload("deep", "AVRO", nestedArrays(201), http.StatusUnprocessableEntity, "nested more than 200 deep")

	hollow := protowire.AppendBytes([]byte{1<<3 | 2}, bytes.Repeat([]byte{4<<3 | 2, 0}, 380_000))
	upload("hollow", "PROTOBUF_NATIVE", `{"fileDescriptorSet":"`+base64.StdEncoding.EncodeToString(hollow)+`"}`, http.StatusUnprocessableEntity, "more than 50000 declarations")

	noise := func() string {
		random := make([]byte, 600<<10)
		_, _ = rand.Read(random)
		return base64.StdEncoding.EncodeToString(random)
	}
	upload("history", "EXTERNAL", noise(), http.StatusOK, "")
	upload("history", "EXTERNAL", noise(), http.StatusPreconditionFailed, "at most 1000 versions of its schema, in 16 MiB, or 1200 KiB compressed")

	// Five bytes stand for two billion nulls.
	upload("nulls", "AVRO", nestedArrays(1), http.StatusOK, "")
	s.wantReply("PUT", limitedTopics+"nulls", "", http.StatusNoContent, "")
	s.wantReply("POST", limitedTopics+"nulls/messages", `{"payload":"/v///w8="}`, http.StatusUnprocessableEntity, "over 2 MiB as JSON")
}
