package rpc

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/grpcwire"
)

// causes is the one place where refusals become gRPC's.
var causes = map[refusal.Kind]grpcwire.Cause{
	refusal.Unavailable: grpcwire.Unavailable,
	refusal.InvalidName: grpcwire.Invalid, refusal.Invalid: grpcwire.Invalid, refusal.BadValue: grpcwire.Invalid,
	refusal.TooLarge: grpcwire.TooLarge, refusal.OutOfSequence: grpcwire.OutOfSequence,
	refusal.NotFound: grpcwire.NotFound, refusal.NoSubscription: grpcwire.NotFound, refusal.NoTenant: grpcwire.NotFound, refusal.NoNamespace: grpcwire.NotFound,
	refusal.Exists: grpcwire.Exists, refusal.Unsupported: grpcwire.Unsupported, refusal.Terminated: grpcwire.Terminated, refusal.Unsure: grpcwire.OutcomeUnknown,
	refusal.ProducerBusy: grpcwire.Busy, refusal.ConsumerBusy: grpcwire.Busy, refusal.ProducerFenced: grpcwire.Busy, refusal.KeysTaken: grpcwire.Busy,
	refusal.InUse: grpcwire.Refused, refusal.NotEmpty: grpcwire.Refused,
	refusal.Unauthenticated: grpcwire.Unauthenticated, refusal.Forbidden: grpcwire.Forbidden,
	refusal.Full: grpcwire.OverQuota, refusal.QuotaRejects: grpcwire.OverQuota, refusal.QuotaHolds: grpcwire.Throttled, refusal.TooOften: grpcwire.Throttled,
	refusal.NoTransaction: grpcwire.TransactionUnknown, refusal.TransactionOver: grpcwire.TransactionEnded, refusal.TransactionConflict: grpcwire.TransactionConflict,
	refusal.IncompatibleSchema: grpcwire.IncompatibleSchema, refusal.InvalidSchema: grpcwire.Invalid,
}

var (
	errStopping = errors.New("the broker is shutting down")
	errExpired  = grpcwire.Expired.Error("the credentials have expired; call again with new ones")
)

func invalid(format string, args ...any) error { return refusal.New(refusal.Invalid, format, args...) }

// statusOf keeps a status that has our details, as another broker's does.
func statusOf(err error) error {
	if err == nil {
		return nil
	}
	cause, message := causeOf(err)
	return cause.Error(message)
}

func causeOf(err error) (cause grpcwire.Cause, message string) {
	s, isStatus := status.FromError(err)
	if !isStatus {
		if cause = causes[refusal.KindOf(err)]; cause == (grpcwire.Cause{}) {
			cause = grpcwire.Refused
		}
		return cause, err.Error()
	}
	cause, _ = grpcwire.CauseOf(s)
	return cause, s.Message()
}

// refusalOf undoes statusOf, as far as it can: of the kinds that share a cause, it takes the first.
func refusalOf(err error) error {
	if _, isStatus := status.FromError(err); err == nil || !isStatus {
		return err
	}
	cause, message := causeOf(err)
	for _, kind := range slices.Sorted(maps.Keys(causes)) {
		if causes[kind] == cause {
			return refusal.New(kind, "%s", message)
		}
	}
	return errors.New(message)
}

// explained gives the reason for which a call's context ended, in place of what that led to.
func explained(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil {
		return err
	}
	if cause, _ := causeOf(err); cause != grpcwire.Unavailable {
		return err
	}
	return context.Cause(ctx)
}

// unknownOutcome is for a failure that has left some messages stored, or in doubt.
func unknownOutcome(err error, numbered bool) error {
	const doubt, repeatable = "some of the messages may be stored: ", "some of the messages may be stored, and sending them again with the same numbers is safe: "
	cause, message := causeOf(err)
	// A partition's stream may have said so already.
	message = strings.TrimPrefix(strings.TrimPrefix(message, doubt), repeatable)
	if numbered && cause.Retryable {
		return cause.Error(repeatable + message)
	}
	return grpcwire.OutcomeUnknown.Error(doubt + message)
}
