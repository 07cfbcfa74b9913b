package main

import (
	"context"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	ledgerFactor = 10
	// fullLedgerBytes is the least that is judged. It fills the block cache and the uploads' buffers.
	fullLedgerBytes = 100 << 20
)

// peaks are where a server's peak memory is recorded, after its upload and at the end.
type peaks struct{ uploaded, replayed metric }

var smallPeaks, largePeaks = peaks{smallUploadPeakMiB, smallPeakMiB}, peaks{largeUploadPeakMiB, largePeakMiB}

func (o options) smallLedgerBytes() int64 { return o.maxBytes / 8 }

func (m measurement) measureOffloadMemory(ctx context.Context, into sample) error {
	sizes := map[peaks]int64{smallPeaks: m.smallLedgerBytes(), largePeaks: ledgerFactor * m.smallLedgerBytes()}
	for _, of := range harness.Rotated([]peaks{smallPeaks, largePeaks}, m.round) {
		err := m.withHistory(ctx, sizes[of], 1, func(ctx context.Context, h history) error { return h.measurePeaks(ctx, of, into) })
		if err != nil {
			return err
		}
	}
	return nil
}

// measurePeaks has one new server upload, release and replay.
func (h history) measurePeaks(ctx context.Context, of peaks, into sample) error {
	return h.onLoaded(ctx, h.minio, func(ctx context.Context, server *system.Server) error {
		if err := historyOn(server).Offload(ctx); err != nil {
			return err
		}
		into[of.uploaded] = server.Total(host.PeakResidentBytes) / mebibyte
		if err := h.releaseAndCollect(ctx, server); err != nil {
			return err
		}
		err := h.fromStore(ctx, server, func() error { return h.replay(ctx, server) })
		into[of.replayed] = server.Total(host.PeakResidentBytes) / mebibyte
		return err
	})
}
