package metastore

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Txn implements KV. Under load, transactions share requests.
func (e *Etcd) Txn(ctx context.Context, txn Txn) (TxnResult, error) {
	ctx, cancel := context.WithTimeout(ctx, txn.timeout())
	defer cancel()
	if lane := e.laneOf(&txn); lane != nil {
		return lane.commit(ctx, txn)
	}
	results, err := e.commit(ctx, []Txn{txn})
	if err != nil {
		return TxnResult{}, err
	}
	return results[0], nil
}

// commit makes one request. Several transactions must all be of one lane, and none may write what another names.
func (e *Etcd) commit(ctx context.Context, txns []Txn) ([]TxnResult, error) {
	var (
		conditions      []clientv3.Cmp
		then, otherwise []clientv3.Op
	)
	// etcd sends a nested transaction through its log even if it only reads.
	nested := len(txns) > 1 && len(txns[0].Writes) > 0
	for _, txn := range txns {
		if own, ifSo, ifNot := e.translate(txn); nested {
			then = append(then, clientv3.OpTxn(own, ifSo, ifNot))
		} else if conditions, then = own, append(then, ifSo...); len(own) > 0 {
			otherwise = ifNot
		}
	}
	if len(then) == 0 {
		// etcd answers a transaction with no operations from whatever its member has applied.
		then = []clientv3.Op{clientv3.OpGet(e.prefix)}
		otherwise = then
	}

	var response *clientv3.TxnResponse
	request := func(ctx context.Context) (err error) {
		response, err = e.client.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
		return fromEtcd(err)
	}
	// Only its caller knows whether a write may be repeated.
	if len(txns[0].Writes) == 0 {
		request = untilAnswered(request)
	}
	if err := request(ctx); err != nil {
		return nil, err
	}

	results, answers := make([]TxnResult, len(txns)), response.Responses
	for i, txn := range txns {
		if results[i].Applied, results[i].Revision = response.Succeeded, response.Header.Revision; nested {
			own := response.Responses[i].GetResponseTxn()
			results[i].Applied, answers = own.GetSucceeded(), own.GetResponses()
		}
		answers = e.takeValues(txn, &results[i], answers)
	}
	return results, nil
}

// translate leaves out of ifSo the reads of what the transaction itself writes.
func (e *Etcd) translate(txn Txn) (conditions []clientv3.Cmp, ifSo, ifNot []clientv3.Op) {
	conditions = make([]clientv3.Cmp, len(txn.If))
	for i, c := range txn.If {
		conditions[i] = clientv3.Compare(clientv3.ModRevision(e.prefix+c.Key), "=", c.Revision)
	}
	ifSo = make([]clientv3.Op, 0, len(txn.Writes)+len(txn.Reads))
	for _, w := range txn.Writes {
		if w.Value == nil {
			ifSo = append(ifSo, clientv3.OpDelete(e.prefix+w.Key))
		} else {
			ifSo = append(ifSo, clientv3.OpPut(e.prefix+w.Key, string(w.Value), clientv3.WithLease(clientv3.LeaseID(w.Lease))))
		}
	}
	for _, key := range txn.Reads {
		read := clientv3.OpGet(e.prefix + key)
		if len(txn.If) > 0 {
			ifNot = append(ifNot, read)
		}
		if txn.putOf(key) == nil {
			ifSo = append(ifSo, read)
		}
	}
	return conditions, ifSo, ifNot
}

// putOf is the value that it stores under a key, or nil.
func (t *Txn) putOf(key string) []byte {
	for _, w := range t.Writes {
		if w.Key == key {
			return w.Value
		}
	}
	return nil
}

// takeValues fills in a result from the first of the answers, and returns the rest.
func (e *Etcd) takeValues(txn Txn, result *TxnResult, answers []*etcdserverpb.ResponseOp) []*etcdserverpb.ResponseOp {
	if result.Values = make([]Value, len(txn.Reads)); result.Applied {
		answers = answers[len(txn.Writes):]
	}
	for i, key := range txn.Reads {
		if written := txn.putOf(key); written != nil && result.Applied {
			result.Values[i] = Value{Key: key, Data: written, Revision: result.Revision}
			continue
		}
		if found := answers[0].GetResponseRange().GetKvs(); len(found) > 0 {
			result.Values[i] = e.valueOf(found[0])
		}
		answers = answers[1:]
	}
	return answers
}
