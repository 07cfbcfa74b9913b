package server

import (
	"net"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const httpRefusal = "HTTP/1.0 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n" +
	`{"reason":"this port speaks only TLS; use https://"}` + "\n"

// secureListeners puts TLS on every port, if there is a certificate.
func (r *running) secureListeners() {
	if r.certs == nil {
		return
	}
	pulsarRefusal := pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_FAILURE.Enum(), Failure: &pulsarpb.Failure{
		Request: new(uint64), Code: new(pulsarpb.Code), Reason: new("this port speaks only TLS; use pulsar+ssl://"),
	}}, 0)
	plain := r.Security.AllowPlaintext
	for listener, port := range map[*net.Listener]certs.Port{
		&r.listeners.pulsar: {Config: r.certs.ForClients(), AllowPlaintext: plain, Refusal: pulsarRefusal},
		&r.listeners.http:   {Config: r.certs.ForClients("http/1.1"), AllowPlaintext: plain, Refusal: []byte(httpRefusal)},
		&r.listeners.grpc:   {Config: r.certs.ForClients("h2"), AllowPlaintext: plain},
		&r.listeners.own:    {Config: r.certs.ForMembers("h2")},
	} {
		if *listener != nil {
			*listener = r.certs.Listen(*listener, port)
			r.started.add((*listener).Close)
		}
	}
}
