package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/varve-io/varve/internal/reload"
)

const (
	jwksRefreshEvery = 5 * time.Minute
	// jwksEarlyEvery keeps made-up key ids from becoming a flood at the provider.
	jwksEarlyEvery   = 10 * time.Second
	jwksTimeout      = 5 * time.Second
	maxJWKSBytes     = 1 << 20
	maxJWKSRedirects = 3
)

// parseJWKS passes over the keys that it cannot use: a provider's set has some for other purposes.
func parseJWKS(content []byte) (keys []Key, err error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(content, &set) != nil {
		return nil, errors.New("it is not a JSON Web Key Set")
	}
	if len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("it holds %d keys; the limit is %d", len(set.Keys), maxKeys)
	}
	for _, encoded := range set.Keys {
		var web jose.JSONWebKey
		if web.UnmarshalJSON(encoded) != nil || web.Use != "" && web.Use != "sig" {
			continue
		}
		key, err := publicKey(web.Key)
		if err != nil || web.Algorithm != "" && !slices.Contains(key.algorithms, web.Algorithm) {
			continue
		}
		if key.id = web.KeyID; web.Algorithm != "" {
			key.algorithms = []string{web.Algorithm}
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("it holds no public RSA, EC or Ed25519 key for signatures")
	}
	return keys, nil
}

// remoteKeys is the last good key set from a URL.
type remoteKeys struct {
	url      *url.URL
	client   *http.Client
	lifetime context.Context
	keys     atomic.Pointer[[]Key]

	// turn is held while fetching, and guards what follows it.
	turn      chan struct{}
	report    func(error)
	failing   bool
	lastEarly time.Time
}

// followJWKS succeeds while the provider is down, so that an outage there stops no server from starting.
func followJWKS(address string, every time.Duration, watcher *reload.Watcher) (*remoteKeys, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("--auth-token-jwks is not a valid URL")
	}
	if err := checkJWKSURL(parsed); err != nil {
		return nil, fmt.Errorf("--auth-token-jwks: %w", err)
	}
	r := &remoteKeys{url: parsed, lifetime: watcher.Context(), turn: make(chan struct{}, 1), report: watcher.Reporter("jwks")}
	r.client = &http.Client{
		Timeout:   jwksTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > maxJWKSRedirects {
				return errors.New("it redirects too often")
			}
			if next.URL.Scheme != "https" && parsed.Scheme == "https" {
				return errors.New("it redirects from https to http")
			}
			return checkJWKSURL(next.URL)
		},
	}
	r.keys.Store(new([]Key))
	r.refresh()
	watcher.Every(every, func() {
		r.turn <- struct{}{}
		defer func() { <-r.turn }()
		r.refresh()
	})
	return r, nil
}

func checkJWKSURL(u *url.URL) error {
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	if u.Scheme == "https" && u.Hostname() != "" || u.Scheme == "http" && loopback {
		return nil
	}
	return errors.New("keys are fetched only by https, or by http from loopback")
}

func (r *remoteKeys) get() []Key { return *r.keys.Load() }

// refreshEarly fetches, or waits for a fetch that is under way, unless it has done so lately.
func (r *remoteKeys) refreshEarly(ctx context.Context) {
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return
	}
	if time.Since(r.lastEarly) < jwksEarlyEvery {
		<-r.turn
		return
	}
	// The fetch serves every client that waits, so it outlives this one.
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.refresh()
		r.lastEarly = time.Now()
		<-r.turn
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (r *remoteKeys) refresh() {
	keys, err := r.fetch()
	if r.lifetime.Err() != nil {
		return
	}
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // Without the URL, whose query may hold a secret.
		}
		r.report(fmt.Errorf("%s://%s%s: %w", r.url.Scheme, r.url.Host, r.url.Path, err))
	} else if old := *r.keys.Swap(&keys); r.failing || old != nil && !reflect.DeepEqual(old, keys) {
		r.report(nil)
	}
	r.failing = err != nil
}

func (r *remoteKeys) fetch() ([]Key, error) {
	request, err := http.NewRequestWithContext(r.lifetime, http.MethodGet, r.url.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxJWKSBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxJWKSBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxJWKSBytes)
	}
	return parseJWKS(content)
}
