//go:build chaos && linux

package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/test/chaos/history"
)

// Tiers asks the topics' owners, etcd and the store in turn, so they may disagree while a ledger moves. It loads the topics.
func (c *Cluster) Tiers(ctx context.Context, topics []string) (tiers history.Tiers, err error) {
	for _, topic := range topics {
		ledgers, err := c.ledgersOf(ctx, topic)
		if err != nil {
			return tiers, err
		}
		tiers.Ledgers = append(tiers.Ledgers, ledgers...)
	}
	if tiers.Recorded, err = c.recordedObjects(ctx); err != nil {
		return tiers, err
	}
	if tiers.Objects, err = c.Store.Objects(ctx); err != nil {
		return tiers, err
	}
	tiers.Unfinished, err = c.Store.Unfinished(ctx)
	return tiers, err
}

func (c *Cluster) ledgersOf(ctx context.Context, topic string) (ledgers []history.Ledger, err error) {
	owner, err := c.Owner(ctx, topic)
	if err != nil {
		return nil, err
	}
	reply, err := c.Request(ctx, owner, http.MethodGet, "/admin/v2/persistent/public/default/"+topic+"/internalStats", "")
	if err != nil {
		return nil, err
	}
	var stats struct {
		State   string
		Ledgers []struct {
			LedgerID, Entries int64
			BookkeeperDeleted bool
		}
	}
	if err := json.Unmarshal([]byte(reply), &stats); err != nil {
		return nil, err
	}
	for i, ledger := range stats.Ledgers {
		ledgers = append(ledgers, history.Ledger{
			Topic: topic, ID: ledger.LedgerID, Entries: ledger.Entries, Released: ledger.BookkeeperDeleted,
			Open: stats.State == "LedgerOpened" && i == len(stats.Ledgers)-1,
		})
	}
	return ledgers, nil
}

func (c *Cluster) recordedObjects(ctx context.Context) (keys []string, err error) {
	client, err := metastore.Dial(addresses(c.Etcd, etcdPort))
	if err != nil {
		return nil, err
	}
	objects, err := metastore.List(ctx, metastore.NewEtcd(client, metastore.Prefix), metastore.Key[metapb.Object]("objects/"))
	for _, stored := range objects.Records {
		keys = append(keys, stored.Record.GetKey())
	}
	return keys, errors.Join(err, client.Close())
}
