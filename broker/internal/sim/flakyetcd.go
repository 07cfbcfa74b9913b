package sim

import (
	"context"
	"time"

	"github.com/varve-io/varve/metastore"
)

// flakyEtcd is one process's path to etcd. A request that times out may have been applied, may
// be later, or never.
type flakyEtcd struct {
	world *world
	// cutUntil is when requests get through again.
	cutUntil time.Duration
	// cutAtNextWrite becomes cutUntil between a commit and its reply.
	cutAtNextWrite time.Duration
}

func flaky[T any](f *flakyEtcd, request func() (T, error)) (none T, err error) {
	w := f.world
	if w.now < f.cutUntil {
		return none, errTimeout
	}
	if !w.faulty || !w.chance(w.etcdLoss) {
		return request()
	}
	apply := func() { _, _ = request() }
	switch w.random.IntN(3) {
	case 0:
		apply()
	case 1:
		w.after(w.upTo(time.Second), apply)
	}
	return none, errTimeout
}

func (f *flakyEtcd) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	if now := f.world.now; len(txn.Writes) > 0 && f.cutUntil <= now && now < f.cutAtNextWrite {
		_, _ = f.world.etcd.Txn(ctx, txn)
		f.cutUntil = f.cutAtNextWrite
	}
	return flaky(f, func() (metastore.TxnResult, error) { return f.world.etcd.Txn(ctx, txn) })
}

func (f *flakyEtcd) List(ctx context.Context, prefix string) (values []metastore.Value, revision int64, err error) {
	if _, err := flaky(f, func() (any, error) { return nil, nil }); err != nil {
		return nil, 0, err
	}
	return f.world.etcd.List(ctx, prefix)
}

// Watch brings news late, but in order, and now and then only says that there was some.
func (f *flakyEtcd) Watch(ctx context.Context, prefix string, changed func([]metastore.Value)) {
	w := f.world
	var pending [][]metastore.Value
	w.etcd.Watch(ctx, prefix, func(changes []metastore.Value) {
		delay := max(f.cutUntil-w.now, 0)
		if w.faulty && w.chance(w.etcdLoss) {
			delay += w.upTo(time.Second)
		}
		if w.faulty && w.chance(w.etcdLoss) {
			changes = nil
		}
		pending = append(pending, changes)
		w.after(delay, func() {
			next := pending[0]
			pending = pending[1:]
			changed(next)
		})
	})
}

func (f *flakyEtcd) Grant(ctx context.Context, ttl time.Duration) (metastore.Lease, error) {
	return flaky(f, func() (metastore.Lease, error) { return f.world.etcd.Grant(ctx, ttl) })
}

func (f *flakyEtcd) Renew(ctx context.Context, id metastore.Lease) error {
	_, err := flaky(f, func() (any, error) { return nil, f.world.etcd.Renew(ctx, id) })
	return err
}

func (f *flakyEtcd) Revoke(ctx context.Context, id metastore.Lease) error {
	_, err := flaky(f, func() (any, error) { return nil, f.world.etcd.Revoke(ctx, id) })
	return err
}

// remoteEtcd is etcd for a process with goroutines. A task's requests take time, and any other is answered at once.
type remoteEtcd struct {
	process *process
	metastore.KV
	// life ends when nothing more gets out.
	life context.Context
}

func visit[T any](ctx context.Context, e remoteEtcd, key string, request func() (T, error)) (none T, _ error) {
	if taskOf(ctx) == 0 {
		return request()
	}
	p := e.process
	return ask(ctx, p.clock.bubble, origin{who: p.name, what: key}, func(answer func(T, error)) {
		p.enqueue(func() {
			if err := e.life.Err(); err != nil {
				answer(none, err)
				return
			}
			p.clock.after(p.clock.upTo(3*time.Millisecond), func() {
				result, err := request()
				p.clock.after(p.clock.upTo(3*time.Millisecond), func() { p.enqueue(func() { answer(result, err) }) })
			})
		})
	})
}

func (e remoteEtcd) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	var key string
	if len(txn.Writes) > 0 {
		key = txn.Writes[0].Key
	} else if len(txn.Reads) > 0 {
		key = txn.Reads[0]
	}
	return visit(ctx, e, key, func() (metastore.TxnResult, error) { return e.KV.Txn(ctx, txn) })
}

func (e remoteEtcd) List(ctx context.Context, prefix string) ([]metastore.Value, int64, error) {
	type listing struct {
		values   []metastore.Value
		revision int64
	}
	l, err := visit(ctx, e, prefix, func() (l listing, err error) {
		l.values, l.revision, err = e.KV.List(ctx, prefix)
		return l, err
	})
	return l.values, l.revision, err
}

func (e remoteEtcd) Watch(ctx context.Context, prefix string, changed func([]metastore.Value)) {
	e.KV.Watch(ctx, prefix, func(changes []metastore.Value) {
		if e.life.Err() == nil {
			e.process.enqueue(func() { changed(changes) })
		}
	})
}
