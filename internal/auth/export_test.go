package auth

import (
	"net/url"
	"time"

	"github.com/varve-io/varve/internal/reload"
)

const MaxWaitingHashes = maxWaitingHashes

// HoldHashing takes every turn to hash, for good, and returns how to count those who wait for one.
func HoldHashing(a Authenticator) (waiting func() int64) {
	p := a.(*authenticator).passwords
	for range cap(p.hashing) {
		p.hashing <- struct{}{}
	}
	return p.waiting.Load
}

// FollowJWKS refreshes at an interval of the test's choosing.
func FollowJWKS(address string, every time.Duration, watcher *reload.Watcher) (func() []Key, error) {
	remote, err := followJWKS(address, every, watcher)
	return remote.get, err
}

// CheckJWKSURL judges a URL without fetching it.
func CheckJWKSURL(address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	return checkJWKSURL(parsed)
}
