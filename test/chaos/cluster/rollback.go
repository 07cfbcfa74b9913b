//go:build chaos && linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// markLimit outlasts two renewals of a bookie's mark.
const markLimit = 5 * time.Second

// rollBack keeps within what is promised: a bookie notices an old copy of its disk only if its mark in etcd is past that copy's end.
// If the mark does not get so far, the bookie is given an empty disk.
func (c *Cluster) rollBack(ctx context.Context, p *Process, by time.Duration, say func(string, ...any)) error {
	earlier := p.disk.root + ".earlier"
	p.busy.Lock()
	err := errors.Join(p.freezeWholly(), os.MkdirAll(p.disk.data(), 0o700), copyTree(p.disk.data(), earlier))
	p.Thaw()
	p.busy.Unlock()
	say("%s: copied", p.Name)
	time.Sleep(by)
	noticed, failure := c.awaitMarkPast(ctx, p, earlier)

	p.busy.Lock()
	defer p.busy.Unlock()
	p.Kill()
	if err = errors.Join(err, failure, p.Wipe()); noticed {
		say("%s: rolled back", p.Name)
		err = errors.Join(err, copyTree(earlier, p.disk.data()))
	} else {
		say("%s: wiped, since its mark is not past the copy", p.Name)
	}
	return errors.Join(err, os.RemoveAll(earlier), p.Start())
}

func (c *Cluster) awaitMarkPast(ctx context.Context, p *Process, dataDir string) (past bool, err error) {
	end, err := endOfLog(dataDir)
	if end == nil {
		return false, err
	}
	client, err := metastore.Dial(addresses(c.Etcd, etcdPort))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	ctx, cancel := context.WithTimeout(ctx, markLimit)
	defer cancel()
	// Other faults are under way, so a call that fails is only tried again.
	for id := ""; ctx.Err() == nil; time.Sleep(pollEvery) {
		if id == "" {
			status, _ := c.Repair(ctx)
			id = status.Of(p).ID
			continue
		}
		stored, _ := metastore.Get(ctx, metastore.NewEtcd(client, metastore.Prefix), metastore.Marks.Of(id))
		if mark := stored.Record; mark.GetSegment() > end.GetSegment() || mark.GetSegment() == end.GetSegment() && mark.GetOffset() > end.GetOffset() {
			return true, nil
		}
	}
	return false, nil
}

// endOfLog is nil if there is none.
func endOfLog(dataDir string) (*metapb.Mark, error) {
	segments, _ := filepath.Glob(filepath.Join(dataDir, "log/*.seg")) // The pattern is sound.
	if len(segments) == 0 {
		return nil, nil
	}
	last, err := os.Stat(slices.Max(segments))
	if err != nil {
		return nil, err
	}
	end := &metapb.Mark{Offset: last.Size()}
	if _, err := fmt.Sscanf(last.Name(), "%d.seg", &end.Segment); err != nil {
		return nil, err
	}
	return end, nil
}
