package bundle

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/varve-io/varve/internal/cli/terminal"
)

const redacted = "[redacted]"

var (
	secretName = regexp.MustCompile(`(?i)secret|passw|credential|authenticationParameters|(token|key)$`)
	// Clients write these maps, so no name tells what is in them.
	clientsOwn = regexp.MustCompile(`(?i)^metadata$|properties$`)
	// A JSON Web Token, or a private key.
	secretShape = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*|(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|$)`)
	userInURL   = regexp.MustCompile(`://[^/\s"]+@`)
)

type redactor struct{ secrets []string }

// redact also indents JSON, and makes the file safe to show on a terminal.
func (r redactor) redact(content []byte) []byte {
	if !json.Valid(content) {
		return []byte(terminal.Text(r.text(string(content))))
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // It is valid, and what was decoded can be encoded.
	encoded, _ := json.MarshalIndent(r.value(value, false, false), "", "  ")
	return append(terminal.AppendJSON(nil, encoded), '\n')
}

// value hides text that is secret, and with opaque that of every field but Varve's own.
func (r redactor) value(value any, secret, opaque bool) any {
	switch value := value.(type) {
	case string:
		if secret && value != "" {
			return redacted
		}
		return r.text(value)
	case []any:
		for i, item := range value {
			value[i] = r.value(item, secret, opaque)
		}
	case map[string]any:
		clean := make(map[string]any, len(value))
		for name, field := range value {
			clean[r.text(name)] = r.value(field, secretName.MatchString(name) || opaque && !strings.HasPrefix(name, "varve."), clientsOwn.MatchString(name))
		}
		return clean
	}
	return value
}

func (r redactor) text(text string) string {
	for _, secret := range r.secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return userInURL.ReplaceAllLiteralString(secretShape.ReplaceAllLiteralString(text, redacted), "://"+redacted+"@")
}
