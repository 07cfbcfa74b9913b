package auth

import (
	"bytes"
	"crypto/md5"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"

	"github.com/varve-io/varve/internal/names"
)

// maxBcryptCost takes seconds. Each step above it doubles that.
const maxBcryptCost = 15

var (
	apr1Hash   = regexp.MustCompile(`^\$apr1\$([^$]{1,8})\$([./0-9A-Za-z]{22})$`)
	bcryptHash = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./0-9A-Za-z]{53}$`)
)

type htpasswd struct {
	users map[string]*user
	// decoy is hashed against in place of a user who does not exist.
	decoy *user
}

type user struct {
	matches func(password []byte) bool
	// proof stands for the last password that matched. It goes when the file is reloaded.
	proof atomic.Pointer[[]byte]
}

// parseHtpasswd quotes nothing of a bad line, which may be a password.
func parseHtpasswd(content []byte) (htpasswd, error) {
	file := htpasswd{users: map[string]*user{}}
	for i, line := range strings.Split(string(content), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, hash, found := strings.Cut(line, ":")
		matches, err := parseHash(hash)
		switch {
		case !found:
			err = errors.New("it is not of the form user:hash")
		case names.CheckText("role", name) != nil:
			err = fmt.Errorf("a user's name is printable UTF-8 of 1 to %d bytes", names.MaxBytes)
		case file.users[name] != nil:
			err = fmt.Errorf("the user %s is listed twice", names.Quote(name))
		}
		if err != nil {
			return htpasswd{}, fmt.Errorf("line %d: %w", i+1, err)
		}
		file.users[name] = &user{matches: matches}
		file.decoy = file.users[name]
	}
	return file, nil
}

func parseHash(hash string) (matches func(password []byte) bool, err error) {
	if parts := apr1Hash.FindStringSubmatch(hash); parts != nil {
		return func(password []byte) bool {
			return subtle.ConstantTimeCompare(apr1(password, []byte(parts[1])), []byte(parts[2])) == 1
		}, nil
	}
	if !bcryptHash.MatchString(hash) {
		return nil, errors.New("the hash is neither bcrypt nor apr1; `htpasswd -B` makes one")
	}
	if cost, err := bcrypt.Cost([]byte(hash)); err != nil || cost > maxBcryptCost {
		return nil, fmt.Errorf("the bcrypt cost is not between %d and %d", bcrypt.MinCost, maxBcryptCost)
	}
	return func(password []byte) bool { return bcrypt.CompareHashAndPassword([]byte(hash), password) == nil }, nil
}

// apr1 is Apache's form of MD5-crypt, which Pulsar's password files use. It returns the part after the salt.
func apr1(password, salt []byte) (encoded []byte) {
	sum := md5.Sum(bytes.Join([][]byte{password, salt, password}, nil))
	input := bytes.Join([][]byte{password, []byte("$apr1$"), salt}, nil)
	for i := range password {
		input = append(input, sum[i%md5.Size])
	}
	for bits := len(password); bits > 0; bits >>= 1 {
		if bits&1 == 1 {
			input = append(input, 0)
		} else {
			input = append(input, password[0])
		}
	}
	sum = md5.Sum(input)

	for round := range 1000 {
		first, last := sum[:], password
		if round%2 == 1 {
			first, last = last, first
		}
		input = append(input[:0], first...)
		if round%3 != 0 {
			input = append(input, salt...)
		}
		if round%7 != 0 {
			input = append(input, password...)
		}
		input = append(input, last...)
		sum = md5.Sum(input)
	}

	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	for _, group := range [][]int{{0, 6, 12}, {1, 7, 13}, {2, 8, 14}, {3, 9, 15}, {4, 10, 5}, {11}} {
		bits := 0
		for _, i := range group {
			bits = bits<<8 | int(sum[i])
		}
		for range len(group) + 1 {
			encoded, bits = append(encoded, alphabet[bits&63]), bits>>6
		}
	}
	return encoded
}
