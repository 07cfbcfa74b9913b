package store

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestEachRequestOfAConnectionIsDelayedAndCounted(t *testing.T) {
	const delay, requests = 20 * time.Millisecond, 3
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }))
	defer target.Close()
	proxy, err := StartProxy(Endpoint(target.Listener.Addr().String()), delay)
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()

	start := time.Now()
	for range requests {
		response, err := http.Get(proxy.Endpoint.url())
		if err != nil {
			t.Fatal(err)
		}
		host, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); err != nil || Endpoint(host) != proxy.Endpoint {
			t.Errorf("the store saw the host %q, which is not the one signed (error: %v)", host, err)
		}
	}
	if took := time.Since(start); took < requests*delay || proxy.Requests() != requests {
		t.Errorf("%d requests took %v and were counted as %d", requests, took, proxy.Requests())
	}
}
