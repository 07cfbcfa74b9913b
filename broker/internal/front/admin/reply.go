package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
)

// statuses is the one place where refusals become HTTP's, as Pulsar chooses them.
var statuses = map[refusal.Kind]int{
	refusal.Unavailable:  http.StatusServiceUnavailable,
	refusal.InvalidName:  http.StatusPreconditionFailed,
	refusal.Invalid:      http.StatusNotAcceptable,
	refusal.NotFound:     http.StatusNotFound,
	refusal.Exists:       http.StatusConflict,
	refusal.Unsupported:  http.StatusNotImplemented,
	refusal.ProducerBusy: http.StatusPreconditionFailed,
	refusal.ConsumerBusy: http.StatusPreconditionFailed,

	refusal.NoSubscription:  http.StatusNotFound,
	refusal.InUse:           http.StatusPreconditionFailed,
	refusal.ProducerFenced:  http.StatusPreconditionFailed,
	refusal.Terminated:      http.StatusMethodNotAllowed,
	refusal.Unsure:          http.StatusInternalServerError,
	refusal.Unauthenticated: http.StatusUnauthorized,
	refusal.Forbidden:       http.StatusForbidden,
	refusal.NoTenant:        http.StatusNotFound,
	refusal.NoNamespace:     http.StatusNotFound,
	refusal.NotEmpty:        http.StatusConflict,
	refusal.BadValue:        http.StatusPreconditionFailed,
	refusal.Full:            http.StatusPreconditionFailed,
	refusal.TooLarge:        http.StatusRequestEntityTooLarge,
	refusal.TooOften:        http.StatusTooManyRequests,
	refusal.KeysTaken:       http.StatusPreconditionFailed,
	refusal.NoTransaction:   http.StatusNotFound,
	refusal.TransactionOver: http.StatusConflict,

	refusal.IncompatibleSchema: http.StatusConflict,
	refusal.InvalidSchema:      http.StatusUnprocessableEntity,
}

// statusError is a refusal that only HTTP has, or another broker's.
type statusError struct {
	status int
	Reason string `json:"reason"`
	// Detail has our own words, where the Reason is Pulsar's.
	Detail string `json:"detail,omitempty"`
}

// reworded gives an error the reason that Pulsar has for it, if there is one.
func reworded(status int, reason string, err error) error {
	if reason == "" {
		return &statusError{status: status, Reason: err.Error()}
	}
	return &statusError{status, reason, err.Error()}
}

func (e *statusError) Error() string { return e.Reason }

func refuse(status int, format string, args ...any) error {
	return &statusError{status: status, Reason: fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*statusError](err); ok {
		return refused.status
	}
	return cmp.Or(statuses[refusal.KindOf(err)], http.StatusPreconditionFailed)
}

// pulsarsReasons are those that programs compare.
var pulsarsReasons = map[refusal.Kind]string{refusal.NoTenant: "Tenant does not exist", refusal.NoNamespace: "Namespace does not exist"}

// plainText is a reply that is not JSON.
type plainText string

// replyWithin is how long a client has to take a reply, which is in memory meanwhile.
const replyWithin = time.Minute

func limitReplyTime(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(replyWithin)) // Only a call in process has none.
}

// impatient gives each write its time anew, for a reply that is written as it comes.
type impatient struct{ http.ResponseWriter }

func (w impatient) Write(data []byte) (int, error) {
	limitReplyTime(w.ResponseWriter)
	return w.ResponseWriter.Write(data)
}

// Unwrap is for http.ResponseController.
func (w impatient) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// respond adds no newline: Testcontainers compares a whole body, and the Go client some.
func respond(w http.ResponseWriter, body any, err error) {
	status := http.StatusOK
	if err != nil {
		refused := statusError{Reason: err.Error()}
		if worded, ok := errors.AsType[*statusError](err); ok {
			refused.Detail = worded.Detail
		} else if reason := pulsarsReasons[refusal.KindOf(err)]; reason != "" {
			refused.Reason, refused.Detail = reason, refused.Reason
		}
		if kind := refusal.KindOf(err); kind != refusal.Unavailable {
			w.Header().Set(refusal.Header, fmt.Sprint(kind))
		}
		status, body = statusOf(err), refused
	} else if body == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Type", "application/json")
	encoded, _ := json.Marshal(body) // No reply has a type or a number that it refuses.
	if text, plain := body.(plainText); plain {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		encoded = []byte(text)
	}
	limitReplyTime(w)
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // It fails only if the client has gone.
}

// orEmpty is for clients that do not expect null.
func orEmpty(properties map[string]string) map[string]string {
	if properties == nil {
		return map[string]string{}
	}
	return properties
}
