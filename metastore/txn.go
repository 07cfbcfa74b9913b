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
		if own, ops := e.translate(txn); nested {
			then = append(then, clientv3.OpTxn(own, ops, ops[len(txn.Writes):]))
		} else if conditions, then = own, append(then, ops...); len(own) > 0 {
			otherwise = ops[len(txn.Writes):]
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

	results, unclaimed := make([]TxnResult, len(txns)), response.Responses
	for i := len(txns) - 1; i >= 0; i-- {
		applied, answers := response.Succeeded, unclaimed
		if nested {
			own := response.Responses[i].GetResponseTxn()
			applied, answers = own.GetSucceeded(), own.GetResponses()
		}
		split := len(answers) - len(txns[i].Reads)
		results[i], unclaimed = TxnResult{Applied: applied, Revision: response.Header.Revision, Values: e.valuesOf(answers[split:])}, answers[:split]
	}
	return results, nil
}

// translate puts the reads last.
func (e *Etcd) translate(txn Txn) (conditions []clientv3.Cmp, ops []clientv3.Op) {
	conditions = make([]clientv3.Cmp, len(txn.If))
	for i, c := range txn.If {
		conditions[i] = clientv3.Compare(clientv3.ModRevision(e.prefix+c.Key), "=", c.Revision)
	}
	ops = make([]clientv3.Op, 0, len(txn.Writes)+len(txn.Reads))
	for _, w := range txn.Writes {
		if w.Value == nil {
			ops = append(ops, clientv3.OpDelete(e.prefix+w.Key))
		} else {
			ops = append(ops, clientv3.OpPut(e.prefix+w.Key, string(w.Value), clientv3.WithLease(clientv3.LeaseID(w.Lease))))
		}
	}
	for _, key := range txn.Reads {
		ops = append(ops, clientv3.OpGet(e.prefix+key))
	}
	return conditions, ops
}

func (e *Etcd) valuesOf(reads []*etcdserverpb.ResponseOp) []Value {
	values := make([]Value, len(reads))
	for i, read := range reads {
		if found := read.GetResponseRange().GetKvs(); len(found) > 0 {
			values[i] = e.valueOf(found[0])
		}
	}
	return values
}
