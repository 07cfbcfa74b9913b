package metastore_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func together(count int, work func(i int)) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { work(i) })
	}
	all.Wait()
}

func valueOf(t *testing.T, kv metastore.KV, key string) metastore.Value {
	result, err := kv.Txn(t.Context(), metastore.Txn{Reads: []string{key}})
	if err != nil {
		t.Error(err)
		return metastore.Value{}
	}
	return result.Values[0]
}

func TestTransactionsThatShareARequestKeepTheirOwnOutcomes(t *testing.T) {
	const count = 600
	kv := storetest.StartEtcd(t).NewKV()
	revisions := make([]int64, count)
	together(count, func(i int) {
		key, holds := fmt.Sprint("k", i), i%3 != 0
		txn := metastore.Txn{If: []metastore.Condition{{Key: key}}, Writes: []metastore.Write{{Key: key, Value: []byte(key)}}, Reads: []string{"absent", key}}
		if !holds {
			txn.If[0].Revision = 1
		}
		result, err := kv.Txn(t.Context(), txn)
		if err != nil || result.Applied != holds || result.Values[0].Revision != 0 || (string(result.Values[1].Data) == key) != holds {
			t.Errorf("%s gives %+v, %v", key, result, err)
		}
		revisions[i] = result.Revision
	})
	together(count, func(i int) {
		key := fmt.Sprint("k", i)
		if found := valueOf(t, kv, key); (string(found.Data) == key) != (i%3 != 0) || found.Revision > revisions[i] {
			t.Errorf("%s reads as %+v", key, found)
		}
	})
	distinct := map[int64]bool{}
	for _, revision := range revisions {
		distinct[revision] = true
	}
	if len(distinct) > count/2 {
		t.Errorf("%d transactions took %d revisions, so they did not share requests", count, len(distinct))
	}
}

func TestCompareAndSwapLosesNoUpdateUnderLoad(t *testing.T) {
	const writers, counters = 120, 30
	kv := storetest.StartEtcd(t).NewKV()
	together(writers, func(i int) {
		key := fmt.Sprint("counter", i%counters)
		for applied := false; !applied && !t.Failed(); {
			old := valueOf(t, kv, key)
			sum, _ := strconv.Atoi(string(old.Data))
			result, err := kv.Txn(t.Context(), metastore.Txn{
				If: []metastore.Condition{{Key: key, Revision: old.Revision}}, Writes: []metastore.Write{{Key: key, Value: fmt.Append(nil, sum+1)}},
			})
			if applied = result.Applied; err != nil {
				t.Error(err)
			}
		}
	})
	for i := range counters {
		if sum := string(valueOf(t, kv, fmt.Sprint("counter", i)).Data); sum != fmt.Sprint(writers/counters) {
			t.Errorf("counter %d is %s", i, sum)
		}
	}
}

// Each of a pair writes its own key only while the other's is absent, so at most one may.
func TestConditionsSeeTheWritesOfOthersUnderLoad(t *testing.T) {
	const pairs = 200
	kv := storetest.StartEtcd(t).NewKV()
	applied := make([]bool, 2*pairs)
	together(2*pairs, func(i int) {
		result, err := kv.Txn(t.Context(), metastore.Txn{
			If: []metastore.Condition{{Key: fmt.Sprint(i ^ 1)}}, Writes: []metastore.Write{{Key: fmt.Sprint(i), Value: []byte("x")}},
		})
		if applied[i] = result.Applied; err != nil {
			t.Error(err)
		}
	})
	for i := 0; i < len(applied); i += 2 {
		if applied[i] == applied[i+1] {
			t.Errorf("both of pair %d have applied = %v", i/2, applied[i])
		}
	}
}

func TestOneFailureUnderLoadIsNobodyElses(t *testing.T) {
	kv := storetest.StartEtcd(t).NewKV()
	together(300, func(i int) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		write := metastore.Write{Key: fmt.Sprint(i), Value: []byte("x")}
		switch i % 10 {
		case 0:
			write.Lease = 12345
		case 1:
			cancel()
		}
		if _, err := kv.Txn(ctx, metastore.Txn{Writes: []metastore.Write{write}}); i%10 == 0 && err == nil || i%10 > 1 && err != nil {
			t.Errorf("write %d gives %v", i, err)
		}
	})
}
