package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

const dialTimeout = 5 * time.Second

// urlValue takes a URL of the given scheme, or a bare host:port.
func urlValue(target *string, scheme, defaultAddr string) value[string] {
	*target = scheme + "://" + defaultAddr
	_, defaultPort, _ := net.SplitHostPort(defaultAddr)
	return value[string]{target, "url", func(text string) (string, error) {
		full := text
		if !strings.Contains(full, "://") {
			full = scheme + "://" + full
		}
		parsed, err := url.Parse(full)
		if err != nil || parsed.Scheme != scheme || parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" {
			return "", fmt.Errorf("%s is not of the form %s://host:port", names.Quote(text), scheme)
		}
		return scheme + "://" + net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)), nil
	}, func(text string) string { return text }}
}

func addURLFlag(command *cobra.Command, target *string) {
	command.Flags().Var(urlValue(target, "pulsar", defaultPulsarAddr), "url", "the server's Pulsar address")
}

// connect first tries the address itself: the client would retry in silence for 30 s.
func connect(ctx context.Context, serviceURL string) (pulsar.Client, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	probe, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(serviceURL, "pulsar://"))
	if err != nil {
		return nil, unreachable(serviceURL, "--url", err)
	}
	_ = probe.Close()
	// The client allocates much and keeps little, so at the default it mostly collects.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800)
	}
	return pulsar.NewClient(pulsar.ClientOptions{
		URL: serviceURL, ConnectionTimeout: dialTimeout, Logger: pulsarlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
	})
}

func unreachable(address, flag string, err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("cannot reach %s: %w; start a server with `varve standalone`, or name another with %s", address, err, flag)
}

// explain restores what the client drops from the server's answer about a topic.
func explain(err error) error {
	if err.Error() == "TopicNotFound" {
		return errors.New("its namespace does not exist, or it names a partition that its topic does not have")
	}
	return err
}

// closeSoon does not let a client that is reconnecting hold up the exit.
func closeSoon(closeClient func()) {
	closed := make(chan struct{})
	go func() {
		closeClient()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(dialTimeout):
	}
}
