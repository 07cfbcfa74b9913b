package auth

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/varve-io/varve/internal/reload"
)

const (
	maxBasicBytes    = 1024
	maxWaitingHashes = 256
)

// ErrBusy says nothing of the credentials: the client should try them again later.
var ErrBusy = errors.New("too many passwords are waiting to be checked; try again")

var errPassword = errors.New("the user or the password is wrong")

type passwords struct {
	file *reload.Value[htpasswd]
	// cacheKey makes what is remembered of a password useless outside this process.
	cacheKey []byte
	hashing  chan struct{}
	waiting  atomic.Int64
}

func loadPasswords(path string, watcher *reload.Watcher) (*passwords, error) {
	file, err := reload.Files(watcher, "passwords", func(contents [][]byte) (htpasswd, error) { return parseHtpasswd(contents[0]) }, path)
	if err != nil {
		return nil, fmt.Errorf("--auth-passwords: %w", err)
	}
	return &passwords{file: file, cacheKey: []byte(rand.Text()), hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/4))}, nil
}

func (p *passwords) identify(ctx context.Context, data []byte) (Identity, error) {
	name, password, found := bytes.Cut(data, []byte(":"))
	if !found || len(data) > maxBasicBytes {
		return Identity{}, fmt.Errorf("basic credentials are user:password, in at most %d bytes", maxBasicBytes)
	}
	file, identity := p.file.Get(), Identity{Role: string(name), Method: Basic}
	mac := hmac.New(sha256.New, p.cacheKey)
	mac.Write(data)
	proof, u := mac.Sum(nil), file.users[identity.Role]
	if u.hasProved(proof) {
		return identity, nil
	}

	if err := p.awaitTurn(ctx); err != nil {
		return Identity{}, err
	}
	defer func() { <-p.hashing }()
	switch {
	case u == nil:
		// The time taken must not tell which users exist.
		if file.decoy != nil {
			file.decoy.matches(password)
		}
	case u.hasProved(proof) || u.matches(password): // Another connection may have proved it meanwhile.
		u.proof.Store(&proof)
		return identity, nil
	}
	return Identity{}, errPassword
}

func (p *passwords) awaitTurn(ctx context.Context) error {
	defer p.waiting.Add(-1)
	if p.waiting.Add(1) > maxWaitingHashes {
		return ErrBusy
	}
	select {
	case p.hashing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ErrBusy
	}
}

func (u *user) hasProved(proof []byte) bool {
	if u == nil {
		return false
	}
	last := u.proof.Load()
	return last != nil && hmac.Equal(*last, proof)
}
