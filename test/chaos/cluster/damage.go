//go:build chaos && linux

package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/varve-io/varve/test/chaos/schedule"
)

var patterns = map[schedule.Files][]string{
	schedule.Segment: {"log/*.seg"}, schedule.LastSegment: {"log/*.seg"}, schedule.Manifest: {"log/manifest"},
	schedule.Note: {"log/scrub", "log/etcd"}, schedule.Index: {"index/*"},
}

// Damages is how many faults have destroyed data.
func (c *Cluster) Damages() int { return int(c.damages.Load()) }

// damage keeps within what the quorum tolerates: the next has its turn once this one is repaired. If ctx ends first, it has none.
// A loss of power takes a turn too: with torn logs and a lost one together, a topic rightly waits for an operator.
func (c *Cluster) damage(ctx context.Context, fault schedule.Fault, say func(string, ...any)) error {
	select {
	case c.damaging <- struct{}{}:
	case <-ctx.Done():
		say("left out, since the last damage is not yet repaired")
		return nil
	}
	victim := c.named(fault.Targets[0])
	if fault.Kind == schedule.PowerLoss {
		if err := c.cutPower(fault); err != nil {
			return err
		}
	} else {
		if err := c.harm(ctx, victim, fault, say); err != nil {
			return err
		}
		c.damages.Add(1)
	}
	if c.awaitRepair(ctx, victim) {
		say("repaired")
		<-c.damaging
	}
	return nil
}

func (c *Cluster) harm(ctx context.Context, p *Process, fault schedule.Fault, say func(string, ...any)) (err error) {
	p.disk.changing.Lock()
	defer p.disk.changing.Unlock()
	if fault.Kind == schedule.RollBack {
		return c.rollBack(ctx, p, fault.For, say)
	}
	p.busy.Lock()
	defer p.busy.Unlock()
	// It may have been started only just now, and have no files yet.
	for deadline := time.Now().Add(findLimit); !p.Ready() && time.Now().Before(deadline); {
		time.Sleep(pollEvery)
	}
	dice := rand.New(rand.NewPCG(fault.Dice, 0))
	switch {
	case fault.Running:
		// Its files hold still meanwhile.
		err = p.freezeWholly()
	case dice.IntN(2) == 0:
		err = p.Stop()
	default:
		p.Kill()
	}
	done, failure := "wiped", error(nil)
	if fault.Kind == schedule.Wipe {
		failure = p.Wipe()
	} else {
		done, failure = p.disk.spoil(fault, dice)
	}
	say("%s: %s", p.Name, done)
	if p.Thaw(); !fault.Running {
		time.Sleep(fault.For)
	}
	return errors.Join(err, failure, p.Start())
}

func (d *disk) list(files schedule.Files) (paths []string) {
	for _, pattern := range patterns[files] {
		found, _ := filepath.Glob(filepath.Join(d.data(), pattern)) // The patterns are sound.
		paths = append(paths, found...)
	}
	if files == schedule.LastSegment && len(paths) > 0 {
		return []string{slices.Max(paths)}
	}
	return paths
}

// LoseLastSegment empties it, and removes the index, which would tell what was in it. It is for a stopped bookie with a disk of its own.
func (p *Process) LoseLastSegment() error {
	return errors.Join(os.Truncate(p.disk.list(schedule.LastSegment)[0], 0), os.RemoveAll(filepath.Join(p.disk.data(), "index")))
}

// spoil damages one file, and says how.
func (d *disk) spoil(fault schedule.Fault, dice *rand.Rand) (done string, err error) {
	paths := d.list(fault.Files)
	if len(paths) == 0 {
		return "there is no such file", nil
	}
	path := paths[dice.IntN(len(paths))]
	name := filepath.Base(path)
	if fault.Kind == schedule.Remove {
		return "removed " + name, os.Remove(path)
	}
	data, err := os.ReadFile(path)
	// The index's files are made long before they are filled.
	used := len(bytes.TrimRight(data, "\x00"))
	if err != nil || used == 0 {
		return name + " is empty", err
	}
	if fault.Kind == schedule.Truncate {
		size := dice.IntN(used)
		return fmt.Sprintf("cut %s from %d bytes to %d", name, len(data), size), os.Truncate(path, int64(size))
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	offsets := make([]int, 1+dice.IntN(4))
	for i := range offsets {
		offsets[i] = dice.IntN(used)
		_, failure := file.WriteAt([]byte{data[offsets[i]] ^ 1<<dice.IntN(8)}, int64(offsets[i]))
		err = errors.Join(err, failure)
	}
	return fmt.Sprintf("flipped a bit at %v of %s, which has %d bytes", offsets, name, used), errors.Join(err, file.Close())
}
