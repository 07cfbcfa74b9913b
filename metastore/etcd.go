package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/varve-io/varve/internal/loop"
)

// requestTimeout is needed because etcd's client waits for a connection without limit.
const requestTimeout = 10 * time.Second

// Etcd is the real KV.
type Etcd struct {
	client *clientv3.Client
	prefix string
	lanes  lanes
}

// NewEtcd keeps every key under prefix.
func NewEtcd(client *clientv3.Client, prefix string) *Etcd {
	e := &Etcd{client: client, prefix: prefix}
	e.lanes.reads.request, e.lanes.puts.request, e.lanes.deletions.request = e.commit, e.commit, e.commit
	return e
}

// attemptTimeout outlasts an election, and leaves time to try another member.
const attemptTimeout = 3 * time.Second

// untilAnswered repeats a request that is safe to repeat, until its context ends. Without
// it, every election in etcd would reach some client as an error.
func untilAnswered(request func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for retry := 0; ; retry++ {
			attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
			err := request(attempt)
			if cancel(); !errors.Is(err, ErrUnreachable) {
				return err
			}
			if Sleep(ctx, loop.Backoff(retry)); ctx.Err() != nil {
				return err
			}
		}
	}
}

// listPage bounds one response: etcd has no limit of its own. It counts all the keys that are left for each, so
// pages of small records grow to about listPageBytes.
const listPage, mostListPage, listPageBytes = 1000, 16_000, 4 << 20

// List implements KV.
func (e *Etcd) List(ctx context.Context, prefix string) (values []Value, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	from, end := e.prefix+prefix, clientv3.GetPrefixRangeEnd(e.prefix+prefix)
	for limit := int64(listPage); ; {
		var page *clientv3.GetResponse
		if err := untilAnswered(func(ctx context.Context) (err error) {
			page, err = e.client.Get(ctx, from, clientv3.WithRange(end), clientv3.WithLimit(limit), clientv3.WithRev(revision))
			return fromEtcd(err)
		})(ctx); err != nil {
			return nil, 0, err
		}
		bytes := int64(1)
		for _, found := range page.Kvs {
			values, from, bytes = append(values, e.valueOf(found)), string(found.Key)+"\x00", bytes+int64(len(found.Key)+len(found.Value))
		}
		limit = min(max(limit*listPageBytes/bytes, listPage), mostListPage)
		if revision = cmp.Or(revision, page.Header.Revision); !page.More {
			return values, revision, nil
		}
	}
}

func (e *Etcd) valueOf(found *mvccpb.KeyValue) Value {
	return Value{Key: string(found.Key[len(e.prefix):]), Data: found.Value, Revision: found.ModRevision}
}

// Dial does not wait for a connection. The caller closes the client. With no options, it uses no TLS.
func Dial(endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: endpoints, Logger: zap.NewNop(),
		// Without these a member that froze would go on being sent its share of requests.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: append([]grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		})}, options...),
	})
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Grant implements KV.
func (e *Etcd) Grant(ctx context.Context, ttl time.Duration) (Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	granted, err := e.client.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	if err != nil {
		return 0, fromEtcd(err)
	}
	return Lease(granted.ID), nil
}

// Renew implements KV.
func (e *Etcd) Renew(ctx context.Context, lease Lease) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_, err := e.client.KeepAliveOnce(ctx, clientv3.LeaseID(lease))
	return fromEtcd(err)
}

// Revoke implements KV.
func (e *Etcd) Revoke(ctx context.Context, lease Lease) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if _, err := e.client.Revoke(ctx, clientv3.LeaseID(lease)); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fromEtcd(err)
	}
	return nil
}

func fromEtcd(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return ErrLeaseGone
	case errors.Is(err, rpctypes.ErrPermissionDenied), errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("etcd wants credentials, which Varve cannot give: %w", err)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// Watch implements KV.
func (e *Etcd) Watch(ctx context.Context, prefix string, changed func([]Value)) {
	e.watch(ctx, prefix, func(response clientv3.WatchResponse) {
		var changes []Value
		for _, event := range response.Events {
			changes = append(changes, e.valueOf(event.Kv))
		}
		changed(changes)
	})
}

// watch returns at once, and starts over until ctx ends. Each start gives a response that is Created.
func (e *Etcd) watch(ctx context.Context, prefix string, heard func(clientv3.WatchResponse), options ...clientv3.OpOption) {
	// A member that is cut off from the others would otherwise just stay silent.
	ctx = clientv3.WithRequireLeader(ctx)
	options = append(options, clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	go func() {
		for failures := 0; ctx.Err() == nil; failures++ {
			for response := range e.client.Watch(ctx, e.prefix+prefix, options...) {
				if response.Err() == nil {
					failures = 0
					heard(response)
				}
			}
			Sleep(ctx, loop.Backoff(failures))
		}
	}()
}
