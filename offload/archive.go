package offload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
)

const parallelIndexReads = 16

// Archive is what a store alone says of one topic or partition.
type Archive struct {
	Topic names.Topic
	// Ledgers are in order, once each, and of the latest topic to have had the name.
	Ledgers []Archived
	// Problems are the objects that cannot be read, and the entries that are not among them.
	Problems []error
}

// Archived is an object.
type Archived struct {
	Key string
	*Index
	// Spares are other objects of the same ledger.
	Spares []Archived
}

// Summary is one folder of objects.
type Summary struct {
	// Cluster is a folder. So is Topic if there is a Problem with reading its name.
	Cluster, Topic string
	Objects        int
	Bytes          int64
	Problem        error
}

// Topics sums up every topic in a store.
func Topics(ctx context.Context, store Store) (summaries []Summary, err error) {
	folders := []string{""}
	for range []string{"cluster", "tenant", "namespace", "topic"} {
		if folders, err = foldersBelow(ctx, store, folders); err != nil {
			return nil, err
		}
	}
	for _, folder := range folders {
		objects, err := objectsIn(ctx, store, folder)
		if err != nil {
			return nil, err
		} else if len(objects) == 0 {
			continue
		}
		s := Summary{Objects: len(objects)}
		s.Cluster, s.Topic, _ = strings.Cut(folder, "/")
		for _, object := range objects {
			s.Bytes += object.Size
		}
		last := objects[len(objects)-1]
		if x, err := discoverIndex(ctx, store, last); err != nil {
			s.Problem = fmt.Errorf("%s: %w", last.Key, err)
		} else {
			s.Topic = x.Topic
		}
		summaries = append(summaries, s)
	}
	return summaries, nil
}

// FindArchives returns a topic, or its partitions in order. cluster, which is a name or a whole
// folder, is needed only if several have the topic.
func FindArchives(ctx context.Context, store Store, cluster string, topic names.Topic) (archives []Archive, err error) {
	clusters, err := foldersIn(ctx, store, "")
	if err != nil {
		return nil, err
	}
	var holders []string
	for _, folder := range clusters {
		if !isFolderOf(cluster, folder) {
			continue
		}
		found, err := findInCluster(ctx, store, folder, topic)
		if err != nil {
			return nil, err
		} else if len(found) > 0 {
			archives, holders = found, append(holders, strings.TrimSuffix(folder, "/"))
		}
	}
	switch len(holders) {
	case 0:
		return nil, fmt.Errorf("there is no ledger of %v there", topic)
	case 1:
		return archives, nil
	}
	return nil, fmt.Errorf("several clusters have %v; choose one of %q with --cluster", topic, holders)
}

// maxPartitions is the most that a broker allows.
const maxPartitions = 10_000

func findInCluster(ctx context.Context, store Store, cluster string, topic names.Topic) (archives []Archive, err error) {
	folders, err := foldersIn(ctx, store, cluster+namespaceFolder(topic))
	for index := int32(-1); index < maxPartitions && len(folders) > 0 && err == nil; index++ {
		name := topic
		if index >= 0 {
			name, _ = topic.PartitionName(index) // A name that is too long has no folder.
		}
		if _, found := slices.BinarySearch(folders, cluster+topicFolder(name)); !found {
			continue
		}
		var archive Archive
		if archive, err = readArchive(ctx, store, cluster+topicFolder(name), name); len(archive.Ledgers)+len(archive.Problems) > 0 {
			archives = append(archives, archive)
		}
	}
	return archives, err
}

func readArchive(ctx context.Context, store Store, folder string, topic names.Topic) (Archive, error) {
	listed, err := objectsIn(ctx, store, folder)
	if err != nil {
		return Archive{}, err
	}
	indexes, failures := make([]*Index, len(listed)), make([]error, len(listed))
	var reads errgroup.Group
	reads.SetLimit(parallelIndexReads)
	for i, object := range listed {
		reads.Go(func() error {
			indexes[i], failures[i] = discoverIndex(ctx, store, object)
			return ctx.Err()
		})
	}
	if err := reads.Wait(); err != nil {
		return Archive{}, err
	}
	archive := Archive{Topic: topic}
	for i, x := range indexes {
		if failures[i] != nil {
			archive.Problems = append(archive.Problems, fmt.Errorf("%s: %w", listed[i].Key, failures[i]))
		} else if x.Topic == topic.String() {
			archive.Ledgers = append(archive.Ledgers, Archived{Key: listed[i].Key, Index: x})
		}
	}
	archive.putInOrder()
	return archive, nil
}

func (a *Archive) putInOrder() {
	if len(a.Ledgers) == 0 {
		return
	}
	slices.SortStableFunc(a.Ledgers, func(x, y Archived) int { return cmp.Compare(x.Ledger, y.Ledger) })
	// Ledger ids only grow. The objects of a deleted topic, and second copies, may be waiting for a sweep.
	latest := a.Ledgers[len(a.Ledgers)-1].TopicCreatedMillis
	a.Ledgers = slices.DeleteFunc(a.Ledgers, func(x Archived) bool { return x.TopicCreatedMillis != latest })
	var once []Archived
	for _, x := range a.Ledgers {
		if last := len(once) - 1; last >= 0 && once[last].Ledger == x.Ledger {
			once[last].Spares = append(once[last].Spares, x)
		} else {
			once = append(once, x)
		}
	}
	a.Ledgers = once
	for i, next := range a.Ledgers[1:] {
		if before := a.Ledgers[i]; before.End != next.Start {
			a.Problems = append(a.Problems, fmt.Errorf("%v lacks %d entries between ledgers %d and %d", a.Topic, next.Start-before.End, before.Ledger, next.Ledger))
		}
	}
}
