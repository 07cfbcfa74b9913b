package offload

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// checkWithin is the most that a store can delay a broker's start.
	checkWithin = 3 * time.Second
	// probeName is one that no tenant's folder can have.
	probeName = "probe!"
	probeText = "A broker wrote this to see that it can. It may be deleted.\n"
)

// Check tries every allowed destination, and logs those that fail. It fails only if one refuses settings that
// have never worked for this cluster: a store that is down, or has changed its mind, must not keep a broker from starting.
func (t *Tier) Check(ctx context.Context, kv metastore.KV) (refusals error) {
	if !t.IsSetUp() {
		return nil
	}
	verdicts, unanswered := make(chan func(), len(t.allowed())), map[Destination]bool{}
	for _, at := range t.allowed() {
		unanswered[at] = true
		go func() {
			err := t.check(ctx, kv, at)
			verdicts <- func() {
				delete(unanswered, at)
				refusals = errors.Join(refusals, err)
			}
		}()
	}
	// A call on a mount that hangs cannot be cancelled.
	for deadline := time.After(checkWithin); len(unanswered) > 0; {
		select {
		case note := <-verdicts:
			note()
		case <-deadline:
			for at := range unanswered {
				watched{tier: t, destination: at.String()}.note("put", time.Now(), fmt.Errorf("it gave no answer in %v", checkWithin))
			}
			return refusals
		}
	}
	return refusals
}

func (t *Tier) check(ctx context.Context, kv metastore.KV, at Destination) error {
	settings := []string{at.String()}
	if at.Bucket != "" {
		settings = append(settings, t.config.S3.Endpoint, t.config.S3.AccessKey)
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", settings))
	key := metastore.Destinations.Of(fmt.Sprintf("%x", hash[:8]))
	_, err := metastore.Get(ctx, kv, key)
	isNew := errors.Is(err, metastore.ErrNotFound)
	if err = nil; isNew && at.Bucket == "" {
		err = directory{at.Path, at.Path}.mark()
	}
	if err == nil {
		err = t.probe(ctx, at)
	}
	if isNew && err == nil {
		_, _, _ = metastore.Ensure(ctx, kv, key, &metapb.Destination{}) // The next check tries again.
	} else if isNew && (errors.Is(err, ErrRefused) || at.Bucket == "") {
		return fmt.Errorf("cannot offload to %v: %w", at, err)
	}
	return nil
}

// probe leaves nothing. Brokers share its key, so that the next one clears up after one that was cut short.
func (t *Tier) probe(ctx context.Context, at Destination) error {
	store, err := t.StoreAt(at)
	if err != nil {
		return err
	}
	key := clusterFolder(t.config.Cluster, t.config.ClusterID) + probeName
	// Another broker's probe may take this one's file, or its folder.
	for range attempts {
		err = store.Put(ctx, key, int64(len(probeText)), func(w io.Writer) error {
			_, err := io.WriteString(w, probeText)
			return err
		})
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return err
	}
	if _, err := readAll(ctx, store, key, 0, int64(len(probeText))); err != nil && !IsLost(err) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return store.Remove(ctx, key)
}

// recheck keeps the health of the allowed destinations current, even if nothing needs them.
func (t *Tier) recheck(ctx context.Context, kv metastore.KV) {
	t.health.forgetOld()
	for _, at := range t.allowed() {
		if t.health.isFailing(at.String()) {
			go func() { _ = t.health.attempt(at.String(), func() error { return t.check(ctx, kv, at) }) }() // It is noted.
		}
	}
}
