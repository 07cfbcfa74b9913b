// Package refusal is how the broker says no to a request, in terms that each
// protocol front maps to its own codes. Any other error is a fault, and worth a retry.
package refusal

import (
	"errors"
	"fmt"
)

// Kind is a reason that clients act on.
type Kind int

// The kinds of refusal. Their numbers pass between brokers, in Header, so a new one goes last.
const (
	// Unavailable is the kind of every error that is not a refusal.
	Unavailable Kind = iota
	InvalidName
	Invalid
	NotFound
	Exists
	Unsupported
	ProducerBusy
	ConsumerBusy
	NoSubscription
	// InUse refuses to delete what has clients.
	InUse
	ProducerFenced
	Terminated
	// KeysTaken refuses a Key_Shared consumer its ranges.
	KeysTaken
	// Unsure is a fault in a request that must not be repeated blindly.
	Unsure

	Unauthenticated
	Forbidden
	NoTenant
	NoNamespace
	// NotEmpty refuses to delete a tenant, namespace or cluster that something is in or refers to.
	NotEmpty
	// BadValue refuses a setting that is well formed, and cannot be had.
	BadValue
	// Full refuses a creation that a cap forbids.
	Full
	TooOften
	// After QuotaHolds a producer should keep its messages, and after QuotaRejects fail them.
	QuotaHolds
	QuotaRejects
	// OutOfSequence refuses an entry that does not follow its producer's last.
	OutOfSequence
	TooLarge

	NoTransaction
	// TransactionOver refuses to add to one that has ended, or to end it the other way.
	TransactionOver
	// TransactionConflict refuses to acknowledge, in a transaction, what has been acknowledged otherwise.
	TransactionConflict

	// IncompatibleSchema refuses a sound schema that a topic's policies do not allow, or the lack of one.
	IncompatibleSchema
	InvalidSchema
)

// Header has the kind of a refusal in a reply of the admin API, for the fronts that call that.
const Header = "Varve-Refusal"

// Error is a refusal.
type Error struct {
	Kind   Kind
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// New returns a refusal.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Reason: fmt.Sprintf(format, args...)}
}

// KindOf classifies any error.
func KindOf(err error) Kind {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Kind
	}
	return Unavailable
}
