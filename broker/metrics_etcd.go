package broker

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/metastore"
)

// watchEvery is how old etcd's metrics can be. A scrape never waits for a member.
const watchEvery = 15 * time.Second

// watchEtcd exports etcd's health, and logs it when it gets worse, until work ends.
func watchEtcd(work context.Context, config Config) {
	if config.Etcd == nil {
		return
	}
	with := promauto.With(config.Metrics)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: "varve_metastore_" + name, Help: help})
	}
	bytes, quota := gauge("size_bytes", "The size of the member of etcd that is nearest to its quota."), gauge("quota_bytes", "That member's quota.")
	used := gauge("used_bytes", "What would be left of that member after defragmenting.")
	members, working := gauge("members", "The members of etcd that have a vote."), gauge("members_working", "Those of them that answer and have a leader.")
	alarms := with.NewGaugeVec(prometheus.GaugeOpts{Name: "varve_metastore_alarm", Help: "1 while etcd has raised the alarm."}, []string{"alarm"})
	go func() {
		for known := 0; work.Err() == nil; metastore.Sleep(work, watchEvery) {
			health, err := config.Etcd.Health(work)
			votes, voters := health.Votes()
			if working.Set(float64(votes)); err != nil {
				continue
			}
			fullest := health.Fullest()
			members.Set(float64(voters))
			bytes.Set(float64(fullest.Bytes))
			used.Set(float64(fullest.UsedBytes))
			quota.Set(float64(fullest.QuotaBytes))
			for _, alarm := range []string{metastore.AlarmNoSpace, metastore.AlarmCorrupt} {
				raised := 0.0
				if slices.Contains(health.Alarms, alarm) {
					raised = 1
				}
				alarms.WithLabelValues(alarm).Set(raised)
			}
			problems := service.MetastoreProblems(health)
			if len(problems) > known && work.Err() == nil {
				config.Logger.Warn("etcd needs attention", "problems", problems)
			}
			known = len(problems)
		}
	}()
}
