package topic

import (
	"context"
	"log/slog"
)

// naming adds the topic's name to each record. Unlike Logger.With, it keeps nothing for a topic that logs nothing.
type naming struct{ *Topic }

func (n naming) named() slog.Handler {
	return n.config.Logger.Handler().WithAttrs([]slog.Attr{slog.String("topic", n.name.String())})
}

func (n naming) Enabled(ctx context.Context, level slog.Level) bool {
	return n.config.Logger.Enabled(ctx, level)
}

func (n naming) Handle(ctx context.Context, record slog.Record) error {
	return n.named().Handle(ctx, record)
}

func (n naming) WithAttrs(attrs []slog.Attr) slog.Handler { return n.named().WithAttrs(attrs) }

func (n naming) WithGroup(name string) slog.Handler { return n.named().WithGroup(name) }
