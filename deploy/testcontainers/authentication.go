package main

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
)

// authentication refuses what it cannot apply: a test of access must not pass on a server that asks for nothing.
func (t *translation) authentication() {
	// As in Pulsar, nothing stops an anonymous role from being a superuser.
	t.always("insecure", "true")
	if !t.isOn("authenticationEnabled", false) {
		t.note("applied %s: nobody is asked who they are")
		return
	}
	providers := t.required("authenticationProviders", "authenticationEnabled needs it")
	t.note("applied %s: clients are asked who they are")
	for class := range strings.FieldsFuncSeq(providers, func(r rune) bool { return r == ',' || r == ' ' }) {
		switch strings.TrimPrefix(class, "org.apache.pulsar.broker.authentication.AuthenticationProvider") {
		case "Token":
			t.tokens()
		case "Basic":
			t.always("auth-passwords", t.keyFile("basicAuthConf"))
		case "Tls":
			t.always("auth-client-ca", t.required("tlsTrustCertsFilePath", class+" needs it"))
		default:
			t.refuse("authenticationProviders", "Varve has nothing in place of "+class)
		}
	}
	t.always("superusers", t.required("superUserRoles", "Varve authorizes whenever it authenticates, so it needs a superuser"))
	t.set("auth-anonymous-role", t.text("anonymousUserRole", ""))
	if t.isOn("authorizationEnabled", false) {
		t.note("applied %s: what is not granted is refused")
	} else {
		t.pending = []string{"authorizationEnabled=false"}
		t.note("IGNORED %s: Varve authorizes whenever it authenticates")
	}
}

func (t *translation) tokens() {
	if t.given["tokenSecretKey"] == "" && t.given["tokenPublicKey"] != "" {
		t.always("auth-token-public-key", t.keyFile("tokenPublicKey"))
	} else {
		t.always("auth-token-secret", t.keyFile("tokenSecretKey"))
	}
	t.set("auth-token-role-claim", t.text("tokenAuthClaim", ""))
	// Pulsar checks the audience only where its claim is named.
	if t.given["tokenAudienceClaim"] != "" {
		t.choice("tokenAudienceClaim", "aud")
		t.always("auth-token-audience", t.required("tokenAudience", "tokenAudienceClaim needs it"))
	}
}

// keyFile takes a file: URL, a path, a data: URL or bare base64.
func (t *translation) keyFile(name string) string {
	value := t.required(name, "its provider of authentication needs it")
	if path, isURL := strings.CutPrefix(value, "file:"); isURL {
		return strings.TrimPrefix(path, "//")
	} else if _, err := os.Stat(value); err == nil {
		return value
	}
	if _, encoded, found := strings.Cut(value, ";base64,"); found {
		value = encoded
	}
	key, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		t.refuse(name, "it is neither a file nor base64")
	}
	path := filepath.Join(t.keyDir, name)
	if err := os.WriteFile(path, key, 0o600); err != nil {
		t.refuse(name, err.Error())
	}
	return path
}
