package server

import (
	"io"
	"log"
	"log/slog"

	"google.golang.org/grpc/grpclog"
)

// NewLogger writes a line to a record: a JSON object, or else pairs of key=value.
func NewLogger(to io.Writer, level slog.Level, asJSON bool) *slog.Logger {
	if !asJSON {
		return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewJSONHandler(to, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		// A duration would be a bare count of nanoseconds.
		if attr.Value.Kind() == slog.KindDuration {
			attr.Value = slog.StringValue(attr.Value.Duration().String())
		}
		return attr
	}}))
}

// AdoptLibraryLogs takes over the two loggers that libraries use and that cannot be passed in, gRPC's and the standard
// one, so that nothing reaches standard error in another format. Only the owner of the process calls it, at its start.
func AdoptLibraryLogs(logger *slog.Logger) {
	writer := func(from string, level slog.Level) io.Writer {
		return slog.NewLogLogger(logger.With("from", from).Handler(), level).Writer()
	}
	log.SetFlags(0)
	log.SetOutput(writer("library", slog.LevelWarn))
	// What gRPC warns of, such as a peer that is away, its callers report in their own words.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, writer("grpc", slog.LevelError)))
}
