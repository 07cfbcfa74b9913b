package offload

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// backupsFolder is one that no tenant's can be.
const backupsFolder = "backups!/"

// BackupSuffix ends the key of a backup.
const BackupSuffix = ".backup"

// Backups is where this cluster's metadata is saved.
func (t *Tier) Backups() (store Store, folder string, err error) {
	store, err = t.StoreAt(t.config.Default)
	return store, clusterFolder(t.config.Cluster, t.config.ClusterID) + backupsFolder, err
}

// BackupsIn lists a folder that Backups gave, in order of key.
func BackupsIn(ctx context.Context, store Store, folder string) ([]Listed, error) {
	listed, err := store.List(ctx, folder)
	slices.SortFunc(listed, func(a, b Listed) int { return cmp.Compare(a.Key, b.Key) })
	return slices.DeleteFunc(listed, func(found Listed) bool { return !strings.HasSuffix(found.Key, BackupSuffix) }), err
}

// FindBackups gives those of each cluster that has any, by its folder. cluster, if not empty, is a name or a folder.
func FindBackups(ctx context.Context, store Store, cluster string) (map[string][]Listed, error) {
	folders, err := foldersIn(ctx, store, "")
	found := map[string][]Listed{}
	for _, folder := range folders {
		if !isFolderOf(cluster, folder) {
			continue
		}
		if listed, err := BackupsIn(ctx, store, folder+backupsFolder); err != nil {
			return nil, err
		} else if len(listed) > 0 {
			found[strings.TrimSuffix(folder, "/")] = listed
		}
	}
	return found, err
}
