package bundle

import (
	"strings"
	"testing"
)

func TestSecretsGoAndTheRestStays(t *testing.T) {
	for _, content := range []string{
		`{"kept": "own-SECRET", "own-SECRET": 1}`,
		`{"kept": {"authenticationParameters": "SECRET", "tls-key": ["SECRET"], "dbPassword": "SECRET", "token": "SECRET"}}`,
		`{"publishers": [{"metadata": {"db": "SECRET"}}], "subscriptionProperties": {"a": "SECRET", "varve.forward": "kept"}}`,
		`{"subscriptions": {"token": {"stalledReason": "kept"}}}`,
		"kept eyJhbGci.SECRET.SECRET s3://ada:SECRET@host/",
		"-----BEGIN EC PRIVATE KEY-----\nSECRET\n-----END EC PRIVATE KEY-----\nkept",
	} {
		if got := string(redactor{[]string{"own-SECRET", ""}}.redact([]byte(content))); strings.Contains(got, "SECRET") || !strings.Contains(got, "kept") {
			t.Errorf("%s becomes %s", content, got)
		}
	}
}
