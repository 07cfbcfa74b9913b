package auth

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

const (
	// SecretBytes is the least that a secret has: a shorter one can be guessed from any token.
	SecretBytes = 32
	minRSABits  = 2048
	maxKeys     = 100
)

// Key verifies tokens. If it was parsed from a secret or a private key, it also signs them.
type Key struct {
	id string
	// algorithms follow from the key's type, so that a token cannot choose how it is checked. The first signs.
	algorithms         []string
	verifying, signing any
}

// ParseSecret takes every byte as the key, a final newline included.
func ParseSecret(content []byte) ([]Key, error) {
	if len(content) < SecretBytes {
		return nil, fmt.Errorf("a secret needs at least %d bytes, and this has %d; `varve token secret` makes one", SecretBytes, len(content))
	}
	// Anybody could sign with a public key that was taken for a secret.
	if _, err := x509.ParsePKIXPublicKey(content); err == nil || bytes.Contains(content, []byte("-----BEGIN ")) {
		return nil, errors.New("it holds a public or private key, not a secret")
	}
	return []Key{{algorithms: []string{"HS256", "HS384", "HS512"}, verifying: content, signing: content}}, nil
}

// ParsePublicKeys takes one key in DER, or any number in PEM. A certificate stands for its key.
func ParsePublicKeys(content []byte) (keys []Key, err error) {
	blocks := derBlocks(content)
	if len(blocks) > maxKeys {
		return nil, fmt.Errorf("it holds %d keys; the limit is %d", len(blocks), maxKeys)
	}
	for _, der := range blocks {
		var public any
		if key, err := x509.ParsePKIXPublicKey(der); err == nil {
			public = key
		} else if key, err := x509.ParsePKCS1PublicKey(der); err == nil {
			public = key
		} else if cert, err := x509.ParseCertificate(der); err == nil {
			public = cert.PublicKey
		} else if parseSigner(der) != nil {
			return nil, errors.New("it holds a private key; give the public one")
		} else {
			return nil, errors.New("it is not a public key in PEM or DER")
		}
		key, err := publicKey(public)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// ParsePrivateKey returns the first in PEM, or the one in DER.
func ParsePrivateKey(content []byte) ([]Key, error) {
	for _, der := range derBlocks(content) {
		if signer := parseSigner(der); signer != nil {
			key, err := publicKey(signer.Public())
			key.signing = signer
			return []Key{key}, err
		}
	}
	return nil, errors.New("it is not an unencrypted private key in PEM or DER")
}

func derBlocks(content []byte) (blocks [][]byte) {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	if blocks == nil {
		return [][]byte{content}
	}
	return blocks
}

func parseSigner(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	} else if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	} else if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}

func publicKey(public any) (Key, error) {
	key := Key{verifying: public}
	switch public := public.(type) {
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits < minRSABits {
			return Key{}, fmt.Errorf("an RSA key needs at least %d bits, and this has %d", minRSABits, bits)
		}
		key.algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	case *ecdsa.PublicKey:
		key.algorithms = map[string][]string{"P-256": {"ES256"}, "P-384": {"ES384"}, "P-521": {"ES512"}}[public.Params().Name]
	case ed25519.PublicKey:
		key.algorithms = []string{"EdDSA"}
	}
	if key.algorithms == nil {
		return Key{}, errors.New("the key is not RSA, Ed25519, or EC on P-256, P-384 or P-521")
	}
	return key, nil
}
