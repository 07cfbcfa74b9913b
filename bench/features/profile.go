package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/system"
)

// saveProfiles makes runs of its own, so that profiling touches no reported number.
func (b *bench) saveProfiles(ctx context.Context) error {
	if b.profileDir == "" {
		return nil
	}
	if err := os.MkdirAll(b.profileDir, 0o755); err != nil {
		return err
	}
	varve := system.Varve(b.varve, b.Pulsar, true)
	for _, w := range b.workloads {
		if w.kind == punctuality || w.kind == tenancy || w.needsCluster() {
			continue
		}
		if w.kind == offloading && w != offloadTransfer || w.kind == replicating && w != geoThroughput || w.kind == storing && !w.repairs() || b.lacksStoreFor(w) {
			continue
		}
		m := measurement{options: b.options, workload: w, system: varve, mode: w.modeOf(varve)}
		m.rounds, m.record = 1, func(sample) {}
		var paths []string
		m.onTimedPart = func(ctx context.Context, server *system.Server) func() error {
			path := filepath.Join(b.profileDir, w.name+".pprof")
			if w.isMessaging() {
				// It has several timed parts.
				path = filepath.Join(b.profileDir, fmt.Sprintf("%s-%d.pprof", w.name, len(paths)+1))
			}
			if w == offloadTransfer {
				path = filepath.Join(b.profileDir, profiledTransfers[len(paths)]+".pprof")
			}
			if w == geoThroughput {
				path = filepath.Join(b.profileDir, profiledSites[len(paths)]+".pprof")
			}
			if w.repairs() {
				path = filepath.Join(b.profileDir, w.name+"-"+profiledBookies[len(paths)]+".pprof")
			}
			paths = append(paths, path)
			awaitSaved := harness.StartProfile(ctx, server.ProfileURL, b.duration, path)
			if w.kind != acrossClients && w.kind != transacting {
				return awaitSaved
			}
			saveOwn := profileSelf(filepath.Join(b.profileDir, w.name+"-client.pprof"))
			return func() error { return errors.Join(saveOwn(), awaitSaved()) }
		}
		if _, err := m.run(ctx, b.scratch); err != nil {
			return fmt.Errorf("profiling %s: %w", w.name, err)
		}
		harness.Progress("saved %s", strings.Join(paths, ", "))
	}
	return nil
}

// profileSelf covers the clients, which run in this process.
func profileSelf(path string) (save func() error) {
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return func() error { return err }
	}
	return func() error {
		pprof.StopCPUProfile()
		return os.WriteFile(path, profile.Bytes(), 0o644)
	}
}
