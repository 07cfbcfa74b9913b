package admin

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// audit shows what a client wrote only once the route has accepted it as something that holds no secret.
func (rs routes) audit(c call, found compiled, sent []string, status int) {
	shown := found.audited && status < http.StatusMultipleChoices
	if at := slices.Index(found.parts, "{value}"); at >= 0 && !shown {
		sent[at] = "..."
	} else if at := slices.Index(found.parts, anyRest); at >= 0 {
		sent = sent[:at]
	}
	query := url.Values{}
	for name := range strings.FieldsSeq(found.query) {
		if value := c.URL.Query().Get(name); value != "" {
			query.Set(name, value)
		}
	}
	what := []any{"method", c.Method, "path", strings.TrimSuffix(strings.Join(sent, "/")+"?"+query.Encode(), "?"), "status", status}
	if shown && len(c.body) > 0 {
		what = append(what, "body", withoutProperties(c.body))
	}
	if rs.service.IsMember(c.TLS) {
		what = append(what, "member", true)
	}
	rs.service.Changed(c.who, what...)
}

// withoutProperties leaves out what is free text.
func withoutProperties(body []byte) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) == nil {
		maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return strings.EqualFold(name, "properties") })
		body, _ = json.Marshal(fields) // It was just decoded.
	}
	return string(bytes.TrimSpace(body))
}
