package cli

import (
	"context"
	"errors"

	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
)

// unlessRefused gives up on a call of the client's, which takes no context, once the credentials are refused.
func unlessRefused[T any](ctx context.Context, open func() (T, error)) (opened T, err error) {
	type result struct {
		opened T
		err    error
	}
	done := make(chan result, 1)
	go func() {
		opened, err := open()
		done <- result{opened, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		if refusal := refusalOf(ctx); refusal != nil {
			return opened, refusal
		}
		r = <-done
	}
	return r.opened, r.err
}

func refusalOf(ctx context.Context) error {
	if refusal, ok := errors.AsType[credentialsError](context.Cause(ctx)); ok {
		return refusal
	}
	return nil
}

// refusalLogger is the one place where the client tells of a CONNECT that was refused.
type refusalLogger struct {
	pulsarlog.Logger
	refused chan struct{}
}

func (l refusalLogger) SubLogger(pulsarlog.Fields) pulsarlog.Logger { return l }

func (l refusalLogger) Warnf(format string, _ ...any) {
	if format == "Failed to establish connection with broker: '%s'" {
		select {
		case l.refused <- struct{}{}:
		default:
		}
	}
}

// untilRefused ends once the client cannot connect again because of its credentials, as when a token has expired.
func (a *access) untilRefused(ctx context.Context, server endpoint) (context.Context, pulsarlog.Logger) {
	ctx, stop := context.WithCancelCause(ctx)
	logger := refusalLogger{pulsarlog.DefaultNopLogger(), make(chan struct{}, 1)}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-logger.refused:
				if refusal, ok := errors.AsType[credentialsError](a.probe(ctx, server)); ok {
					stop(refusal)
				}
			}
		}
	}()
	return ctx, logger
}
