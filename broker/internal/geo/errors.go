package geo

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"unicode"
)

const maxReasonBytes = 500

// printable makes one short line of what another server has said.
func printable(text string) string {
	if text == "" {
		return "it gives no reason"
	}
	if len(text) > maxReasonBytes {
		text = text[:maxReasonBytes] + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// inWords drops the addresses that the network's errors repeat, and says what one means for a link.
func inWords(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op != "remote error" {
		err = operation.Err
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("its certificate is not trusted: %w", untrusted.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New("it does not speak TLS there")
	}
	if os.IsTimeout(err) {
		return errors.New("it does not answer in time")
	}
	return err
}
