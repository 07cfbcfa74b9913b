package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"go.uber.org/zap/zapcore"
)

// errorsToSlog passes on etcd's errors. Its lower levels describe a healthy member.
type errorsToSlog struct {
	logger *slog.Logger
	fields []zapcore.Field
}

func (errorsToSlog) Enabled(level zapcore.Level) bool { return level >= zapcore.ErrorLevel }

func (c errorsToSlog) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c errorsToSlog) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(e.Level) {
		return checked.AddCore(e, c)
	}
	return checked
}

func (c errorsToSlog) Write(e zapcore.Entry, fields []zapcore.Field) error {
	details := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(details)
	}
	level := slog.LevelError
	// A new member tries the first before its first election is stored, and again later. The
	// second is how each listener reports a clean stop.
	if cause := fmt.Sprint(details.Fields["error"]); e.Message == "failed to update storage version" ||
		strings.HasPrefix(e.Message, "setting up serving") && strings.Contains(cause, "closed") {
		level = slog.LevelDebug
	}
	c.logger.Log(context.Background(), level, "etcd: "+e.Message, "details", details.Fields)
	return nil
}

func (errorsToSlog) Sync() error { return nil }
