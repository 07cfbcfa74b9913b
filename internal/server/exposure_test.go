package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestWhatIsBeyondLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		":1": true, "0.0.0.0:1": true, "[::]:1": true, "192.0.2.1:1": true,
		"127.0.0.1:1": false, "127.8.8.8:1": false, "[::1]:1": false, "localhost:1": false,
	} {
		if beyondLoopback(address) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}

func TestBeyondLoopbackAnyHostIsServedButNoOtherSiteWrites(t *testing.T) {
	handler := refuseWebPages(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), false, nil)
	for origin, want := range map[string]int{"http://varve.example": http.StatusOK, "http://page.example": http.StatusForbidden} {
		request, reply := httptest.NewRequest(http.MethodPost, "http://varve.example/", nil), httptest.NewRecorder()
		request.Header.Set("Origin", origin)
		if handler.ServeHTTP(reply, request); reply.Code != want {
			t.Errorf("from %s: %d", origin, reply.Code)
		}
	}
}

func TestAnAdvertisedHostIsKnown(t *testing.T) {
	hosts := Process{}.knownHosts(traits{advertised: []string{"Varve.example:8080", ""}})
	handler := refuseWebPages(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), true, hosts)
	for host, want := range map[string]int{"varve.example": http.StatusOK, "page.example": http.StatusForbidden} {
		reply := httptest.NewRecorder()
		if handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://"+host+"/", nil)); reply.Code != want {
			t.Errorf("%s: %d", host, reply.Code)
		}
	}
}
