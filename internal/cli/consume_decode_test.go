package cli

import (
	"net"
	"testing"

	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/testkit"
)

func TestGuessesOutlastAServerThatDoesNotAnswer(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer func() { _ = server.Close() }()
	go func() {
		for socket, err := server.Accept(); err == nil; socket, err = server.Accept() {
			_ = socket.Close()
		}
	}()
	text, err := schema.Parse(schema.Info{Type: schema.String})
	testkit.Must(t, err)
	d := &decoder{access: &access{}, server: endpoint{address: server.Addr().String()}, guesses: []*schema.Schema{text}}
	if got := d.guess(t.Context(), schema.Message{Payload: []byte("a")}); string(got) != `"a"` {
		t.Fatalf("got %s", got)
	}
}
