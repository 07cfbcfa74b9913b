// Command caroots prints Mozilla's root certificates as PEM, for the image. They come from a
// pinned Go module because the build machine's own differ by system and may hold private CAs.
package main

import (
	"encoding/pem"
	"fmt"
	"os"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only in part.
		if root.Constraint != nil {
			continue
		}
		if err := pem.Encode(os.Stdout, &pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}); err != nil {
			fmt.Fprintln(os.Stderr, "caroots:", err)
			os.Exit(1)
		}
	}
}
