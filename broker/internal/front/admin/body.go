package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/names"
)

const (
	// maxBodyBytes is the limit of a route that has none of its own.
	maxBodyBytes = 64 << 10
	// maxLargeBodiesBytes bounds the bodies past that size which are being read or answered.
	maxLargeBodiesBytes = 32 << 20
)

// readBody leaves the body in place too, for a relay. The caller releases what is held of large, even after a failure.
func (c *call) readBody(w http.ResponseWriter, limit int64, large *budget.Pool) (held int64, err error) {
	tooLarge := func() error {
		return refusal.New(refusal.TooLarge, "a body of this route has at most %d bytes", limit)
	}
	size := c.ContentLength
	if size > limit {
		return 0, tooLarge()
	} else if size < 0 {
		size = limit
	}
	if size > maxBodyBytes {
		if !large.TryAcquire(size) {
			return 0, refusal.New(refusal.TooOften, "this broker is working on %d bytes of large bodies, which is the limit; try again", maxLargeBodiesBytes)
		}
		held = size
	}
	c.body, err = io.ReadAll(http.MaxBytesReader(w, c.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return held, tooLarge()
	} else if err != nil {
		return held, refusal.New(refusal.Invalid, "cannot read the body: %v", err)
	}
	c.Body = io.NopCloser(bytes.NewReader(c.body))
	return held, nil
}

// decode leaves into as it is if the body is empty. what describes a good body.
func (c call) decode(into any, what string) error {
	if len(bytes.TrimSpace(c.body)) == 0 {
		return nil
	}
	err := json.Unmarshal(c.body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return refusal.New(refusal.Invalid, "%s cannot be this %s; the body must be %s", wrong.Field, wrong.Value, what)
	} else if err != nil {
		return c.badBody(what)
	}
	return nil
}

// need is decode for a body that must be there.
func (c call) need(into any, what string) error {
	if text := string(bytes.TrimSpace(c.body)); text == "" || text == "null" {
		return c.badBody(what)
	}
	return c.decode(into, what)
}

// needStrictly refuses a field that it does not know. A misspelt setting would otherwise be removed without a word.
func (c call) needStrictly(into any, what string) error {
	if err := c.need(into, what); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return refusal.New(refusal.Invalid, "the body has an %.300s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func (c call) badBody(what string) error {
	return refusal.New(refusal.Invalid, "the body must be %s, not %s", what, names.Quote(string(c.body)))
}

const stringsForm = "a JSON object of strings"

var errNotAnObject = errors.New("it must be a JSON object")
