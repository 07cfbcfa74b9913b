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

// stopFile keeps collection stopped after a rollback of etcd. Only its presence matters; an operator deletes it.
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
	behind    bool // A rollback has been seen, and not yet dealt with.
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
		g.behind = true
	}
	if g.behind {
		if err := errors.Join(g.stop(), g.records.SkipLedgerIDs(ctx, highest)); err != nil {
			return nil, err
		}
		g.behind = false
		return g.absent(ctx, nil, highest)
	}
	if err := g.noteRestart(check.Restart, highest); err != nil {
		return nil, err
	}
	if stopped, err := g.has(stopFile); err != nil {
		return nil, err
	} else if stopped {
		return nil, refusal{rolledBack, fmt.Sprintf(
			"etcd's ledger counter has gone back, as in a restored backup; delete %s to give up the ledgers that etcd has forgotten", g.dir.Path(stopFile))}
	}
	return check.Absent, nil
}

// noteRestart stops collection once for each rollback, whichever bookie noticed that.
func (g *guard) noteRestart(restart, highest entry.LedgerID) error {
	if restart == 0 {
		return nil
	}
	seenFile := fmt.Sprint("ids-restarted-at-", restart)
	if seen, err := g.has(seenFile); seen || err != nil {
		return err
	}
	if highest > 0 {
		if err := g.stop(); err != nil {
			return err
		}
	}
	return vfs.WriteFile(g.dir, seenFile, nil)
}

func (g *guard) stop() error {
	return vfs.WriteFile(g.dir, stopFile, []byte("Deleting this file gives up the ledgers that etcd has no record of.\n"))
}

func (g *guard) has(name string) (bool, error) {
	file, err := g.dir.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, file.Close()
}
