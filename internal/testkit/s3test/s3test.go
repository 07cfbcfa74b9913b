// Package s3test gives a test a place in a bucket on loopback, behind a relay that can fail.
//
// The server is in the process, unless TEST_S3 is the path of a minio or a weed binary.
package s3test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/offload"
)

// The server's one bucket, and its static credentials.
const (
	Bucket    = "history"
	AccessKey = "varve-test"
	SecretKey = "varve-test-secret"
)

// Fault handles a request in the server's place, which it may pass it on to.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Down hangs up.
func Down(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// Hung never answers.
func Hung(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then is the client's going noticed.
	<-r.Context().Done()
}

// Answering gives every request one of S3's errors.
func Answering(status int, code string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>injected</Message></Error>", code)
	}
}

// Place is a prefix of the bucket that one test has to itself.
type Place struct {
	// Endpoint is the relay's.
	Endpoint string
	t        testing.TB
	prefix   string
	direct   *minio.Core
	fault    atomic.Pointer[Fault]
	reads    atomic.Int64

	mu      sync.Mutex
	started []string // The keys of multipart uploads.
}

var lastPlace atomic.Int64

// New needs Stop to be called at the end of TestMain.
func New(t testing.TB) *Place {
	t.Helper()
	return At(t, fmt.Sprint("test-", lastPlace.Add(1)))
}

// At is New for objects whose records name their folder.
func At(t testing.TB, folder string) *Place {
	t.Helper()
	s, err := shared()
	testkit.Must(t, err)
	p := &Place{t: t, prefix: folder + "/", direct: s.client}
	server := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.address})
		r.Out.Host = r.In.Host // It is signed.
	}}
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("uploads") && r.Method == http.MethodPost {
			p.mu.Lock()
			p.started = append(p.started, strings.TrimPrefix(r.URL.Path, "/"+Bucket+"/"))
			p.mu.Unlock()
		} else if r.Method == http.MethodGet || r.Method == http.MethodHead {
			p.reads.Add(1)
		}
		if fault := p.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		p.Fail(Down)
		relay.CloseClientConnections()
		relay.Close()
	})
	p.Endpoint = relay.URL
	return p
}

// URL is for --offload-url.
func (p *Place) URL() string { return "s3://" + Bucket + "/" + strings.TrimSuffix(p.prefix, "/") }

// Settings have the place as the default.
func (p *Place) Settings() offload.Settings {
	at, err := offload.ParseDestination(p.URL())
	testkit.Must(p.t, err)
	return offload.Settings{Default: at, S3: offload.S3{Endpoint: p.Endpoint, AccessKey: AccessKey, SecretKey: SecretKey}}
}

// Fail applies to the requests that come from now on. Nil heals.
func (p *Place) Fail(fault Fault) { p.fault.Store(&fault) }

// Reads counts the GET and HEAD requests that have reached the relay.
func (p *Place) Reads() int64 { return p.reads.Load() }

// Keys lists the objects, in order, less the prefix. Like the methods below, it goes around the relay.
func (p *Place) Keys() (keys []string) {
	for object := range p.direct.ListObjectsIter(p.t.Context(), Bucket, minio.ListObjectsOptions{Prefix: p.prefix, Recursive: true}) {
		testkit.Must(p.t, object.Err)
		keys = append(keys, strings.TrimPrefix(object.Key, p.prefix))
	}
	slices.Sort(keys)
	return keys
}

// Unfinished counts multipart uploads. MinIO lists them only by their whole keys.
func (p *Place) Unfinished() (count int) {
	p.mu.Lock()
	keys := slices.Compact(slices.Sorted(slices.Values(p.started)))
	p.mu.Unlock()
	for _, key := range keys {
		listed, err := p.direct.ListMultipartUploads(p.t.Context(), Bucket, key, "", "", "", 1000)
		if count += len(listed.Uploads); minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
			testkit.Must(p.t, err)
		}
	}
	return count
}

// Get reads an object.
func (p *Place) Get(key string) []byte {
	body, _, _, err := p.direct.GetObject(p.t.Context(), Bucket, p.prefix+key, minio.GetObjectOptions{})
	testkit.Must(p.t, err)
	data, err := io.ReadAll(body)
	testkit.Must(p.t, errors.Join(err, body.Close()))
	return data
}

// Put writes an object, or with nil deletes it.
func (p *Place) Put(key string, data []byte) {
	if data == nil {
		testkit.Must(p.t, p.direct.RemoveObject(p.t.Context(), Bucket, p.prefix+key, minio.RemoveObjectOptions{}))
		return
	}
	_, err := p.direct.PutObject(p.t.Context(), Bucket, p.prefix+key, bytes.NewReader(data), int64(len(data)), "", "", minio.PutObjectOptions{DisableContentSha256: true})
	testkit.Must(p.t, err)
}
