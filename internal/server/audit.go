package server

import (
	"fmt"
	"log/slog"
	"os"
)

func (r *running) openAuditLog() error {
	if r.Security.AuditLog == "" {
		return nil
	}
	file, err := os.OpenFile(r.Security.AuditLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("--audit-log: %w", err)
	}
	r.started.add(file.Close)
	r.access.Audit = slog.New(slog.NewJSONHandler(&auditFile{file: file, logger: r.Logger}, nil))
	return nil
}

// auditFile reports the failures that slog drops. Its handler makes one Write at a time.
type auditFile struct {
	file    *os.File
	logger  *slog.Logger
	failing bool
}

func (a *auditFile) Write(line []byte) (int, error) {
	n, err := a.file.Write(line)
	if err != nil && !a.failing {
		a.logger.Error("cannot write the audit log; its records are being lost", "error", err)
	}
	a.failing = err != nil
	return n, err
}
