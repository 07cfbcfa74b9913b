package admin

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

type timedRecorder struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (w *timedRecorder) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

func TestARelayedReplyHasADeadline(t *testing.T) {
	owner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reply") }))
	defer owner.Close()
	var rs routes
	rs.Logger, rs.peers = slog.New(slog.DiscardHandler), owner.Client().Transport.(*http.Transport)
	w, r := &timedRecorder{ResponseRecorder: httptest.NewRecorder()}, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	rs.relayTo(call{Request: r}, owner.Listener.Addr().String()).ServeHTTP(w, r)
	if w.Body.String() != "reply" || w.deadline.IsZero() {
		t.Fatalf("got %q, to be read by %v", w.Body, w.deadline)
	}
}
