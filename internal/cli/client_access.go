package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/reload"
)

const maxRedirects = 10

// access is how a command proves who it is, and knows the server.
type access struct {
	// prefix starts the names of its flags.
	prefix                string
	givenToken, tokenFile string
	ca, cert, key         string
	tls                   *tls.Config
}

// addAccessFlags returns what is filled in by the time that the command runs.
func addAccessFlags(command *cobra.Command) *access { return addAccessFlagsFor(command, "", "") }

// addAccessFlagsFor serves a command that has a second server.
func addAccessFlagsFor(command *cobra.Command, prefix, where string) *access {
	a, flags := &access{prefix: prefix}, command.Flags()
	// It is checked later, because the error of a flag repeats its value.
	flags.StringVar(&a.givenToken, prefix+"token", "", "a `token` to authenticate with"+where+"; as a variable, it stays out of the list of processes")
	flags.Var(flagvalue.File(&a.tokenFile), prefix+"token-file", "holds the token, and is read again whenever the server"+where+" asks")
	flags.Var(flagvalue.File(&a.ca), prefix+"tls-ca", "the authority of the server's certificate"+where+", if not one of the system's")
	flags.Var(flagvalue.File(&a.cert), prefix+"tls-cert", "a client certificate to authenticate with"+where)
	flags.Var(flagvalue.File(&a.key), prefix+"tls-key", "the private key of --"+prefix+"tls-cert")
	flags.Var(flagvalue.Text(new(""), "name", contexts.CheckName), prefix+contextFlag, "the saved addresses and credentials to use"+where+"; see \"varve context\"")
	for _, name := range []string{"token", "token-file", "tls-ca", "tls-cert", "tls-key", contextFlag} {
		mark(command, connectionMark, prefix+name)
	}
	markAlternatives(command, prefix+"token", prefix+"token-file")
	earlier := command.PreRunE
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if earlier != nil {
			return cmp.Or(earlier(command, args), a.load())
		}
		return a.load()
	}
	return a
}

func (a *access) load() (err error) {
	if a.givenToken != "" && a.tokenFile != "" {
		return fmt.Errorf("give either --%[1]stoken or --%[1]stoken-file, not both", a.prefix)
	}
	if (a.cert == "") != (a.key == "") {
		return fmt.Errorf("--%[1]stls-cert and --%[1]stls-key go together", a.prefix)
	}
	if _, err := a.token(); err != nil {
		return err
	}
	a.tls, err = certs.LoadClient(a.ca, a.cert, a.key)
	return err
}

func (a *access) hasToken() bool { return a.givenToken != "" || a.tokenFile != "" }

// wantsTLS decides the scheme of a bare address.
func (a *access) wantsTLS() bool { return a.ca != "" || a.cert != "" }

// token is empty if there is none.
func (a *access) token() (string, error) {
	if !a.hasToken() {
		return "", nil
	}
	token, source := a.givenToken, "--"+a.prefix+"token"
	if a.tokenFile != "" {
		content, err := reload.ReadFile(a.tokenFile)
		if err != nil {
			return "", fmt.Errorf("%s-file: %w", source, err)
		}
		token, source = string(textfile.Decode(content)), source+"-file "+a.tokenFile
	}
	token = strings.TrimSpace(token)
	if token == "" || len(token) > auth.MaxTokenBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s does not hold a token; `varve token create` makes one", source)
	}
	return token, nil
}

func (a *access) authorize(request *http.Request) error {
	token, err := a.token()
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return err
}

// adminClient follows a broker's redirects.
func (a *access) adminClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: a.tls},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			switch {
			case len(via) > maxRedirects:
				return redirectError{fmt.Errorf("more than %d times", maxRedirects)}
			case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
				return redirectError{fmt.Errorf("to %s://%s, which has no TLS", next.URL.Scheme, next.URL.Host)}
			case next.Method != via[0].Method:
				// Go would send a GET, whose answer would pass for the change having been made.
				return redirectError{fmt.Errorf("a change to %s://%s with %s, so it was not made; give that address", next.URL.Scheme, next.URL.Host, next.Response.Status)}
			case next.Response.StatusCode == http.StatusTemporaryRedirect && next.Response.Request.Header.Get("Authorization") != "":
				// Go drops the token on the way to another host, and a topic's owner is one.
				return a.authorize(next)
			}
			return nil
		},
	}
}

// directClient uses no proxy and follows no redirect, so it contacts only the address that it is given.
func (a *access) directClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: a.tls},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type redirectError struct{ error }

// refused says what to do about a server's refusal of the credentials.
func (a *access) refused(server endpoint, reason string) error {
	if !a.hasToken() && (a.cert == "" || !server.hasTLS()) {
		return coded(exitDenied, fmt.Errorf("%v wants credentials: %s; give --%[3]stoken, --%[3]stoken-file, or --%[3]stls-cert over TLS", server, printable(reason), a.prefix))
	}
	return coded(exitDenied, fmt.Errorf("%v refused the credentials: %s; `varve token show` reads a token, and `varve token create` makes one", server, printable(reason)))
}

func silence(server endpoint, waited time.Duration) error {
	return coded(exitUnreachable, fmt.Errorf("%v gave no answer in %v", server, waited))
}

// unreachable explains a failure to connect.
func unreachable(server endpoint, err error) error {
	return coded(exitUnreachable, whyUnreachable(server, err))
}

func whyUnreachable(server endpoint, err error) error {
	if redirect, ok := errors.AsType[redirectError](err); ok {
		return fmt.Errorf("%v redirects %w", server, redirect)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of %v is from an unknown authority; give that authority's certificate with --tls-ca", server)
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %v cannot be trusted: %w", server, invalid.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%v does not speak TLS; use %s://", server, server.plain)
	}
	alert := certs.IsAlert(err)
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if alert {
		return fmt.Errorf("%v refused the TLS handshake: %w; see --tls-cert", server, err)
	}
	if hungUp(err) {
		if server.hasTLS() {
			return fmt.Errorf("%v hung up without an answer; if it does not speak TLS, use %s://", server, server.plain)
		}
		return fmt.Errorf("%v hung up without an answer; if it speaks only TLS, use %s://", server, server.secured)
	}
	return fmt.Errorf("cannot reach %v: %w; start a server with `varve standalone`, or name another with %s", server, err, server.flag)
}
