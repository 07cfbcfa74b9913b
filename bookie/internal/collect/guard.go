package collect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

// stopFile keeps collection stopped after a rollback of etcd, whose counter soon
// catches up and hides it. Only its presence matters; an operator deletes it.
const stopFile = "collection-stopped"

// Why a round kept everything.
const (
	unanswered   = "error"
	noCluster    = "no_cluster"
	otherCluster = "other_cluster"
	rolledBack   = "rolled_back"
)

var reasons = []string{unanswered, noCluster, otherCluster, rolledBack}

type refusal struct{ reason, detail string }

func (r refusal) Error() string { return r.detail }

// guard decides whether to believe etcd. It takes one caller at a time.
type guard struct {
	records   metastore.LedgerRecords
	clusterID string
	dir       vfs.Dir
	unsaved   string // A rollback that is not in the stop file yet.
}

// absent returns those of the ids that are deleted. highest is at least as high as any of
// them, and was stored on this bookie before the call.
func (g *guard) absent(ctx context.Context, ids []uint64, highest entry.LedgerID) ([]entry.LedgerID, error) {
	asked := make([]entry.LedgerID, len(ids))
	for i, id := range ids {
		asked[i] = entry.LedgerID(id)
	}
	check, err := g.records.CheckLedgers(ctx, asked)
	switch {
	case err != nil:
		return nil, err
	case check.ClusterID == "":
		return nil, refusal{noCluster, "etcd holds no cluster; restore the etcd that goes with this bookie"}
	case check.ClusterID != g.clusterID:
		return nil, refusal{otherCluster, fmt.Sprintf("etcd holds cluster %s, and this bookie belongs to %s", check.ClusterID, g.clusterID)}
	case check.NextID <= highest:
		g.unsaved = fmt.Sprintf("etcd's ledger counter was at %d after this bookie had stored ledger %d.\n", check.NextID, highest)
	}
	if err := g.checkStopFile(); err != nil {
		return nil, err
	}
	return check.Absent, nil
}

func (g *guard) checkStopFile() error {
	file, err := g.dir.Open(stopFile)
	switch {
	case err == nil:
		err = file.Close()
	case !errors.Is(err, fs.ErrNotExist):
	case g.unsaved == "":
		return nil
	default:
		err = vfs.WriteFile(g.dir, stopFile, []byte(g.unsaved))
	}
	if err != nil {
		return err
	}
	g.unsaved = ""
	return refusal{rolledBack, fmt.Sprintf(
		"etcd's ledger counter has gone back, as in a restored backup; delete %s to give up the ledgers that etcd has forgotten", g.dir.Path(stopFile))}
}
