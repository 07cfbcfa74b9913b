package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// upstreamSettings are where conf/standalone.conf, among the client's files, differs from our defaults.
func upstreamSettings(files string) []string {
	file := func(name string) string { return filepath.Join(files, name) }
	return []string{
		"--max-message-size", "1MiB", "--retention", "none", "--delete-inactive", "60s",
		"--tls-cert", file("certs/broker-cert.pem"), "--tls-key", file("certs/broker-key.pem"), "--allow-plaintext",
		"--auth-client-ca", file("certs/cacert.pem"), "--auth-token-secret", file("tokens/secret.key"), "--auth-passwords", file("conf/.htpasswd"),
		"--auth-anonymous-role", "anonymous", "--superusers", "localhost,superUser,admin",
	}
}

// setUpTenants does what the client's script for starting its test broker does.
func setUpTenants(ctx context.Context, files string) error {
	token, err := os.ReadFile(filepath.Join(files, "tokens/admin-token"))
	if err != nil {
		return err
	}
	const both = `["produce","consume"]`
	for _, call := range [][3]string{
		{http.MethodPost, "tenants/public", `{"adminRoles":["anonymous"]}`},
		{http.MethodPost, "namespaces/public/default/permissions/anonymous", both},
		{http.MethodPut, "tenants/private", ""},
		{http.MethodPut, "namespaces/private/auth", ""},
		{http.MethodPost, "namespaces/private/auth/permissions/token-principal", both},
	} {
		request, err := http.NewRequestWithContext(ctx, call[0], "http://"+httpAddress+"/admin/v2/"+call[1], strings.NewReader(call[2]))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		reason, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != http.StatusNoContent {
			return errors.Join(fmt.Errorf("%s %s gives %s %s", call[0], call[1], response.Status, reason), err)
		}
	}
	return nil
}
