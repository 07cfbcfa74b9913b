package server

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/metastore"
)

// followFormat returns a context that also ends if the cluster is finalized beyond what this binary
// knows, as it can be while a node's lease has lapsed. The process then fails with that.
func (r *running) followFormat(ctx context.Context, kv metastore.KV) (context.Context, error) {
	known := metastore.Formats{}.OrBuiltIn()
	serving, stop := context.WithCancelCause(ctx)
	outgrown := make(chan error, 1)
	r.started.add(func() error {
		if stop(nil); len(outgrown) > 0 {
			return <-outgrown
		}
		return nil
	})
	return serving, r.untilEtcdAnswers(ctx, func() error {
		inUse, err := known.Follow(serving, kv, r.Logger, func(err error) {
			outgrown <- err
			stop(err)
		})
		if err != nil {
			return err
		}
		with := promauto.With(r.registry)
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "varve_cluster_format_version", Help: "The format version that the cluster uses.",
		}, func() float64 { return float64(inUse.Version()) })
		with.NewGauge(prometheus.GaugeOpts{Name: "varve_newest_format_version", Help: "The newest that this binary knows."}).Set(float64(known.Newest))
		return nil
	})
}
