package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

const parallelTopics = 16

// reconcile changes the backup's records to fit the bucket. It changes nothing there.
func reconcile(ctx context.Context, from *backup.Reader, options Options) (report Report, err error) {
	if options.SkipBucket {
		return report, nil
	} else if options.Offload.Default == (offload.Destination{}) {
		used, err := metastore.Under(from.Records, metastore.Destinations)
		if len(used) > 0 {
			err = errors.New("this cluster offloads, and the bucket may have changed since the backup; give the brokers' --offload-* flags, or --skip-bucket")
		}
		return report, err
	}
	surveys, err := survey(ctx, from, options, &report)
	stored, topicsErr := metastore.Under(from.Records, metastore.PersistentTopics)
	counter, counterErr := metastore.In(from.Records, metastore.LedgerIDsKey)
	if err := cmp.Or(err, topicsErr, counterErr); err != nil {
		return report, err
	}
	var chains []*chain
	working, ctx := errgroup.WithContext(ctx)
	working.SetLimit(parallelTopics)
	for _, path := range slices.Sorted(maps.Keys(stored)) {
		name, isTopic := metastore.TopicAt(metastore.PersistentTopics.Of(path))
		if record := stored[path]; isTopic && record.GetPartitions() == 0 && !record.GetDeleting() {
			c := &chain{
				name: name, record: record, dump: from.Records,
				withLog: from.WithLog, firstOwn: counter.GetRestart(), now: time.Now(),
			}
			chains = append(chains, c)
			working.Go(func() error { return c.reconcile(ctx, surveys) })
		}
	}
	if err := working.Wait(); err != nil {
		return report, err
	}
	for _, c := range chains {
		if from.Records.Apply(c.writes...); c.report.Linked+c.report.Added+c.report.Deleted+len(c.report.Problems) > 0 {
			c.report.Name = c.name.String()
			report.Topics = append(report.Topics, c.report)
		}
	}
	return report, nil
}

// survey looks wherever an object is recorded, and wherever one could have gone since.
func survey(ctx context.Context, from *backup.Reader, options Options, report *Report) (surveys []*offload.Survey, err error) {
	tier, err := offload.Open(ctx, offload.Config{Settings: options.Offload, Cluster: from.Cluster, ClusterID: from.ClusterID, Logger: options.Logger})
	recorded, objectsErr := metastore.Under(from.Records, metastore.Objects)
	scopes, scopesErr := metastore.Under(from.Records, metastore.Scopes)
	if err := cmp.Or(err, objectsErr, scopesErr); err != nil {
		return nil, err
	}
	counts := map[offload.Destination]int{options.Offload.Default: 0}
	for _, allowed := range options.Offload.Allowed {
		counts[allowed] = 0
	}
	for _, name := range slices.Sorted(maps.Keys(scopes)) {
		if chosen, err := tier.Choose(scopes[name].GetPolicies()["offload-to"], ""); err == nil {
			counts[chosen] = 0
		} else {
			report.Notes = append(report.Notes, fmt.Sprintf("Nothing new was looked for where %q offloads to: %v.", name, err))
		}
	}
	for _, object := range recorded {
		at, err := offload.ParseDestination(object.GetDestination())
		if counts[at]++; err != nil {
			return nil, err
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(counts), func(a, b offload.Destination) int { return cmp.Compare(a.String(), b.String()) }) {
		s, err := tier.Survey(ctx, at)
		switch {
		case err != nil:
			return nil, err
		case s.Empty && counts[at] > 0 && !options.AcceptEmptyBucket:
			return nil, fmt.Errorf("%v has nothing of this cluster, and had %d of its ledgers; check --offload-endpoint, or if they are all gone, give --accept-empty-bucket", at, counts[at])
		case s.Empty && at == options.Offload.Default:
			report.Notes = append(report.Notes, fmt.Sprintf("%v has nothing of this cluster. If it should have, restore again with the right --offload-url before any server starts.", at))
		}
		surveys = append(surveys, s)
	}
	return surveys, nil
}
