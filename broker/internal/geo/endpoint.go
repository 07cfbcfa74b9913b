package geo

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/varve-io/varve/internal/pb/metapb"
)

const maxFileBytes = 1 << 20

// tokenForm keeps any other file of the broker's from being sent as a token.
var tokenForm = regexp.MustCompile(`^[\w-]+\.[\w-]+\.[\w-]*$`)

// endpoint is how to reach a cluster. Its files are read at each use, so they can be replaced.
type endpoint struct {
	// pulsar and http are addresses, any of which will do.
	pulsar, http []string
	secured      bool
	credentials
	trust, trustFile string
}

type credentials struct {
	// method is Pulsar's name for it, or empty.
	method                   string
	secret, tokenFile        string
	certificateFile, keyFile string
}

// Check refuses authorities that no link could use. The rest shows in its status, since a cluster may be known without being reachable.
func Check(known *metapb.KnownCluster) error {
	if known.GetTrust() != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(known.GetTrust())) {
		return errors.New("brokerClientTrustCerts has no certificate in PEM")
	}
	return nil
}

func endpointOf(known *metapb.KnownCluster) (e endpoint, err error) {
	e.secured = known.GetTls() || known.GetPulsarUrl() == "" && known.GetPulsarTlsUrl() != ""
	e.trust, e.trustFile = known.GetTrust(), known.GetTrustFile()
	if e.secured {
		e.pulsar, e.http = addressesOf(known.GetPulsarTlsUrl(), "6651"), addressesOf(known.GetHttpsUrl(), "443")
	} else {
		e.pulsar, e.http = addressesOf(known.GetPulsarUrl(), "6650"), addressesOf(known.GetHttpUrl(), "80")
	}
	if lacking := len(e.pulsar) == 0 || len(e.http) == 0; lacking && e.secured {
		return e, errors.New("a link needs both its brokerServiceUrlTls and its serviceUrlTls")
	} else if lacking {
		return e, errors.New("a link needs both its brokerServiceUrl and its serviceUrl")
	}
	e.credentials, err = credentialsOf(known.GetAuthenticationPlugin(), strings.TrimSpace(known.GetAuthenticationParameters()))
	e.certificateFile, e.keyFile = cmp.Or(e.certificateFile, known.GetCertificateFile()), cmp.Or(e.keyFile, known.GetKeyFile())
	return e, err
}

// addressesOf takes a URL with a list of hosts.
func addressesOf(text, defaultPort string) (addresses []string) {
	for host := range strings.SplitSeq(text, ",") {
		if _, rest, hasScheme := strings.Cut(host, "://"); hasScheme {
			host = rest
		}
		if parsed, err := url.Parse("//" + strings.TrimSpace(host)); err == nil && parsed.Hostname() != "" && !strings.ContainsAny(parsed.Hostname(), "[]") {
			addresses = append(addresses, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)))
		}
	}
	return addresses
}

// credentialsOf takes the plugins' names and parameters as Pulsar's Java client does. No error repeats the parameters.
func credentialsOf(plugin, parameters string) (c credentials, err error) {
	var named map[string]string
	isJSON := json.Unmarshal([]byte(parameters), &named) == nil
	switch strings.ToLower(strings.TrimPrefix(plugin[strings.LastIndexByte(plugin, '.')+1:], "Authentication")) {
	case "", "disabled":
	case "token":
		if c.method, c.secret = "token", strings.TrimPrefix(parameters, "token:"); isJSON {
			c.secret = named["token"]
		} else if path, isFile := strings.CutPrefix(parameters, "file:"); isFile {
			c.secret, c.tokenFile = "", strings.TrimPrefix(path, "//")
		}
		if c.secret == "" && c.tokenFile == "" {
			err = errors.New("its authenticationParameters must be token:TOKEN or file:///PATH")
		}
	case "basic":
		if c.method, c.secret = "basic", parameters; isJSON {
			c.secret = named["userId"] + ":" + named["password"]
		}
	case "tls":
		if !isJSON {
			named = map[string]string{}
			for pair := range strings.SplitSeq(parameters, ",") {
				key, value, _ := strings.Cut(pair, ":")
				named[key] = value
			}
		}
		c.method, c.certificateFile, c.keyFile = "tls", named["tlsCertFile"], named["tlsKeyFile"]
	default:
		err = fmt.Errorf("its authenticationPlugin is %.200q, and a link can use a token, a password or a certificate", plugin)
	}
	return c, err
}

func readSmallFile(what, path string) ([]byte, error) {
	// A pipe or a device could block, or never end.
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		return nil, fmt.Errorf("the link's %s, %s, is not a file of at most %d bytes", what, path, maxFileBytes)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the link's %s: %w", what, err)
	}
	return content, nil
}

func (c *credentials) currentSecret() (string, error) {
	if c.tokenFile == "" {
		return c.secret, nil
	}
	content, err := readSmallFile("token", c.tokenFile)
	token := strings.TrimSpace(string(content))
	if err == nil && !tokenForm.MatchString(token) {
		err = fmt.Errorf("%s does not hold a token", c.tokenFile)
	}
	return token, err
}

func (e *endpoint) tlsConfig(address string) (*tls.Config, error) {
	host, _, _ := net.SplitHostPort(address)
	config, trust := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}, []byte(e.trust)
	if e.trustFile != "" {
		more, err := readSmallFile("authorities", e.trustFile)
		if err != nil {
			return nil, err
		}
		trust = append(append(trust, '\n'), more...)
	}
	if len(trust) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(trust) {
			return nil, fmt.Errorf("%s has no certificate in PEM", e.trustFile)
		}
	}
	if e.certificateFile != "" {
		certificate, certificateErr := readSmallFile("certificate", e.certificateFile)
		key, keyErr := readSmallFile("key", e.keyFile)
		pair, err := tls.X509KeyPair(certificate, key)
		if err := cmp.Or(certificateErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("cannot use %s: %w", e.certificateFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
