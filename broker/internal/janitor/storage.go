package janitor

import (
	"context"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Storage is added up no more often than this, nor for more than a tenth of the time.
const addUpEvery = time.Second

// Storage knows which tenants are over their quotas. Without etcd it goes by what it last found.
type Storage struct {
	full atomic.Pointer[map[string]bool]
}

// IsFull does not block.
func (s *Storage) IsFull(tenant string) bool {
	full := s.full.Load()
	return full != nil && (*full)[tenant]
}

// Run returns when ctx ends.
func (s *Storage) Run(ctx context.Context, kv metastore.KV, policies *policy.Store, logger *slog.Logger, changed func()) {
	for before := (map[string]bool{}); policies.Await(ctx) == nil && ctx.Err() == nil; {
		started, full := time.Now(), map[string]bool{}
		for _, tenant := range policies.Each(policy.Tenant) {
			quota := policies.Resolve(tenant).TenantStorageBytes
			if quota == 0 {
				continue
			}
			if bytes, err := metastore.StoredBytes(ctx, kv, tenant.Tenant); err != nil && before[tenant.Tenant] || bytes > quota {
				if full[tenant.Tenant] = true; !before[tenant.Tenant] {
					logger.Warn("a tenant is over its storage quota, and its producers are held", "tenant", tenant.Tenant, "bytes", bytes, "quota", quota)
				}
			}
		}
		if s.full.Store(&full); !maps.Equal(full, before) {
			changed()
		}
		before = full
		metastore.Sleep(ctx, max(addUpEvery, min(9*time.Since(started), time.Minute)))
	}
}
