package main

import (
	"fmt"
	"io"
	"net"
	"os"
)

func (t *translation) listeners() {
	host := t.text("bindAddress", "0.0.0.0")
	t.always("grpc-addr", net.JoinHostPort(host, "6660"))
	pulsarAddr := net.JoinHostPort(host, t.text("brokerServicePort", "6650"))
	t.always("pulsar-addr", pulsarAddr)
	t.httpAddr = net.JoinHostPort(host, t.text("webServicePort", "8080"))
	t.always("http-addr", t.httpAddr)
	t.text("advertisedAddress", "")
	t.note("IGNORED %s: clients keep to the address that they dialled")

	for _, port := range [][2]string{{"brokerServicePortTls", pulsarAddr}, {"webServicePortTls", t.httpAddr}} {
		if number := t.text(port[0], ""); number != "" {
			t.tlsPorts[net.JoinHostPort(host, number)] = port[1]
			t.note("applied %s: port " + number + " leads to " + port[1] + ", which takes TLS too")
		}
	}
	if len(t.tlsPorts) > 0 {
		t.always("allow-plaintext", "true")
		t.always("tls-cert", t.required("tlsCertificateFilePath", "a port for TLS needs it; key stores are not supported"))
		t.always("tls-key", t.required("tlsKeyFilePath", "a port for TLS needs it"))
	}
}

// passOn joins each connection to a new one, for as long as the process lasts.
func passOn(listener net.Listener, to string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			fmt.Fprintln(os.Stderr, "pulsar: a port for TLS has closed:", err)
			return
		}
		go func() {
			defer func() { _ = client.Close() }()
			server, err := net.Dial("tcp", to)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client)
				_ = server.Close()
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}
