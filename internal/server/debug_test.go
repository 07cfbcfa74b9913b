package server

import "testing"

func TestRedact(t *testing.T) {
	for _, c := range []struct{ flag, value, want string }{
		{"auth-token-secret", "/etc/secret", "REDACTED"},
		{"auth-token-secret", "", ""},
		{"auth-passwords", "/etc/users", "REDACTED"},
		{"tls-key", "/etc/key", "REDACTED"},
		{"auth-token-public-key", "/etc/public", "/etc/public"},
		{"auth-token-issuer", "https://id.example/realm", "https://id.example/realm"},
		{"superusers", "ann@example,bob?", "ann@example,bob?"},
		{"offload-endpoint", "https://user:p@ss/word@s3.example:9000", "https://REDACTED@s3.example:9000"},
		{"auth-token-jwks", "https://id.example/keys?signature=abc", "https://id.example/keys?REDACTED"},
		{"auth-token-jwks", "https://token@id.example/keys#abc", "https://REDACTED@id.example/keys?REDACTED"},
		{"auth-token-jwks", "https://id.example/keys?user=a@b&key=abc", "https://REDACTED"},
		{"auth-token-jwks", "https://user:what?@id.example/keys", "https://REDACTED"},
	} {
		if got := redact(c.flag, c.value); got != c.want {
			t.Errorf("--%s %s is shown as %s; want %s", c.flag, c.value, got, c.want)
		}
	}
}
