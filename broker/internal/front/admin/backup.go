package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
)

// It is a POST, so that it is audited.
func (rs routes) backupRoutes() []route {
	return []route{{
		pattern: "POST /varve/backup", needs: service.Operate, summary: "Take a backup of a standalone server, or of a cluster's metadata",
		query: "metadataOnly", gives: []byte{}, answer: rs.backup,
	}}
}

func (rs routes) backup(c call) (any, error) {
	snapshot, err := rs.service.Backup(c.Context(), c.who, c.flag("metadataOnly"))
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer snapshot.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Cache-Control", "no-store")
		// The deadline would otherwise stay with the connection.
		w.Header().Set("Connection", "close")
		// While a client leaves a backup unread, no other can be taken.
		if err := snapshot.Write(impatient{w}); err != nil {
			rs.Logger.Warn("a backup was not finished", "error", err)
		}
	}), nil
}
