package client

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/internal/grpcwire"
)

// These are for [errors.Is]. The error itself says more.
var (
	// ErrInvalid is a bad name, id, option, schema or message.
	ErrInvalid = errors.New("the request is invalid")
	// ErrTooLarge is a message past the topic's limit.
	ErrTooLarge = errors.New("the message is too large")
	// ErrNotFound is a missing tenant, namespace, topic or subscription.
	ErrNotFound = errors.New("it does not exist")
	// ErrExists refuses to create something twice.
	ErrExists = errors.New("it already exists")
	// ErrBusy means that another client has the name or the subscription.
	ErrBusy = errors.New("another client is in the way")
	// ErrTerminated means that the topic takes no more messages, or that a consumer has had the last.
	ErrTerminated = errors.New("the topic is terminated")
	// ErrUnauthenticated is missing or bad credentials.
	ErrUnauthenticated = errors.New("authentication failed")
	// ErrForbidden means that the role may not do it.
	ErrForbidden = errors.New("it is forbidden")
	// ErrQuota is a quota or a cap.
	ErrQuota = errors.New("a quota is reached")
	// ErrUnavailable means that no broker could do it in time.
	ErrUnavailable = errors.New("the cluster is unavailable")
	// ErrOutcomeUnknown means that a message may or may not be stored, or a transaction committed. After any other error it is not.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
	// ErrAborted is from a commit that has not happened and never will. The error also matches the cause.
	ErrAborted = errors.New("the transaction is aborted")
	// ErrConflict means that a transaction cannot acknowledge a message, since that has been done otherwise.
	ErrConflict = errors.New("the message has been acknowledged otherwise")
	// ErrTransactionEnded refuses to add to one that has been committed or aborted or has timed out, or to end it the other way.
	ErrTransactionEnded = errors.New("the transaction has ended")
	// ErrTransactionUnknown means that the cluster has no record of it. A crash can forget one that has yet to do anything.
	ErrTransactionUnknown = errors.New("the transaction is not known")
	// ErrIncompatibleSchema means that a topic's policies do not allow a schema, or the lack of one.
	ErrIncompatibleSchema = errors.New("the schema is incompatible")
	// ErrClosed follows Close.
	ErrClosed = errors.New("it has been closed")
)

var sentinels = map[string]error{
	grpcwire.Invalid.Reason: ErrInvalid, grpcwire.TooLarge.Reason: ErrTooLarge, grpcwire.NotFound.Reason: ErrNotFound, grpcwire.Exists.Reason: ErrExists,
	grpcwire.Busy.Reason: ErrBusy, grpcwire.Terminated.Reason: ErrTerminated, grpcwire.Unauthenticated.Reason: ErrUnauthenticated,
	grpcwire.Expired.Reason: ErrUnauthenticated, grpcwire.Forbidden.Reason: ErrForbidden, grpcwire.OverQuota.Reason: ErrQuota,
	grpcwire.Throttled.Reason: ErrQuota, grpcwire.Unavailable.Reason: ErrUnavailable, grpcwire.OutcomeUnknown.Reason: ErrOutcomeUnknown,
	grpcwire.TransactionConflict.Reason: ErrConflict, grpcwire.TransactionEnded.Reason: ErrTransactionEnded, grpcwire.TransactionUnknown.Reason: ErrTransactionUnknown,
	grpcwire.IncompatibleSchema.Reason: ErrIncompatibleSchema,
}

// Error is a refusal, or a failure to reach a broker.
type Error struct {
	// Code is gRPC's.
	Code codes.Code
	// Reason is the cause for programs, and Message in words.
	Reason, Message string
	// Retryable means that the same call may succeed later.
	Retryable bool
}

func (e *Error) Error() string { return e.Message }

// Is matches the sentinel for its reason.
func (e *Error) Is(target error) bool { return target != nil && sentinels[e.Reason] == target }

// GRPCStatus lets a gRPC server pass it on.
func (e *Error) GRPCStatus() *status.Status {
	return status.Convert(grpcwire.Cause{Reason: e.Reason, Code: e.Code, Retryable: e.Retryable}.Error(e.Message))
}

func newError(cause grpcwire.Cause, format string, args ...any) error {
	return &Error{Code: cause.Code, Reason: cause.Reason, Message: fmt.Sprintf(format, args...), Retryable: cause.Retryable}
}

func invalid(format string, args ...any) error { return newError(grpcwire.Invalid, format, args...) }

// errorOf takes what gRPC returns.
func errorOf(err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	cause, _ := grpcwire.CauseOf(s)
	return newError(cause, "%s", s.Message())
}

// gaveUp says both why waiting ended and what was in the way, if that is known.
func gaveUp(ctx context.Context, obstacle error) error {
	if obstacle == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), obstacle)
}

func unknownOutcome(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }
