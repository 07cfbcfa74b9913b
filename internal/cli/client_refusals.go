package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
)

func refusalOf(ctx context.Context) error {
	if refusal, ok := errors.AsType[credentialsError](context.Cause(ctx)); ok {
		return refusal
	}
	if refusal, ok := errors.AsType[finalError](context.Cause(ctx)); ok {
		return refusal
	}
	return nil
}

// finalError is a refusal that trying again will not mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// explain rewords the server's answer. The client keeps only the code of one to a lookup.
func explain(err error) error {
	code, reason, _ := strings.Cut(strings.TrimPrefix(err.Error(), "server error: "), ": ")
	reason = printable(reason)
	switch code {
	case "TopicNotFound":
		return finalError{coded(exitNotFound, fmt.Errorf("%s; see `varve namespace list` and `varve topic list`",
			cmp.Or(reason, "its namespace does not exist, or it names a partition that its topic does not have")))}
	case "AuthorizationError":
		return finalError{coded(exitDenied, fmt.Errorf("permission denied: %s; see `varve namespace permissions`", cmp.Or(reason, "this role has no grant on the topic or its namespace")))}
	case "ProducerBlockedQuotaExceededException":
		return finalError{fmt.Errorf("the topic refuses messages: %s", reason)}
	case "ProducerBlockedQuotaExceededError":
		return fmt.Errorf("a quota holds producers: %s", reason)
	}
	return err
}

// refusalLogger is the one place where the client tells of what it would retry, or wait on, for ever.
type refusalLogger struct {
	pulsarlog.Logger
	// refused hears of a CONNECT that failed.
	refused chan struct{}
	stop    context.CancelCauseFunc
	// onEncrypted, if any, hears of a message that the client leaves out, before it gives the next.
	onEncrypted func()
}

func (l refusalLogger) Errorf(format string, _ ...any) {
	if l.onEncrypted != nil && strings.HasPrefix(format, "consuming message failed due to decryption") {
		l.onEncrypted()
	}
}

func (l refusalLogger) SubLogger(pulsarlog.Fields) pulsarlog.Logger { return l }

func (l refusalLogger) WithError(err error) pulsarlog.Entry {
	if err != nil {
		if refusal, ok := errors.AsType[finalError](explain(err)); ok {
			l.stop(refusal)
		}
	}
	return l.Logger.WithError(err)
}

func (l refusalLogger) Warnf(format string, args ...any) {
	switch format {
	case "Failed to establish connection with broker: '%s'":
		select {
		case l.refused <- struct{}{}:
		default:
		}
	case "server error: %s: %s": // A send that is not allowed. The client never fails it.
		l.stop(finalError{fmt.Errorf("a message is refused: %s", printable(fmt.Sprint(args[len(args)-1])))})
	}
}

// untilRefused ends once the client cannot connect or attach again, as when a token has expired or a grant is revoked.
func (a *access) untilRefused(ctx context.Context, server endpoint) (context.Context, pulsarlog.Logger) {
	ctx, stop := context.WithCancelCause(ctx)
	logger := refusalLogger{Logger: pulsarlog.DefaultNopLogger(), refused: make(chan struct{}, 1), stop: stop}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-logger.refused:
				if refusal, ok := errors.AsType[credentialsError](a.probeAgain(ctx, server)); ok {
					stop(refusal)
				}
			}
		}
	}()
	return ctx, logger
}
