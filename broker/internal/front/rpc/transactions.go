package rpc

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func txnOf(text string) (entry.TxnID, error) {
	id, err := entry.ParseTxnID(text)
	if err != nil {
		return 0, invalid("%.300v", err)
	}
	return id, nil
}

func (s messagingService) BeginTransaction(ctx context.Context, request *varvev1.BeginTransactionRequest) (*varvev1.BeginTransactionResponse, error) {
	timeout, err := durationOf("timeout", request.GetTimeout(), 0, 24*time.Hour)
	if err != nil {
		return nil, err
	}
	begun, err := s.Service.Begin(ctx, callerOf(ctx).Principal, s.Service.AnyCoordinator(), timeout)
	return &varvev1.BeginTransactionResponse{Transaction: begun.Txn.String(), Deadline: timestampOf(begun.Deadline)}, err
}

func (s messagingService) CommitTransaction(ctx context.Context, request *varvev1.CommitTransactionRequest) (*varvev1.CommitTransactionResponse, error) {
	return &varvev1.CommitTransactionResponse{}, s.endTransaction(ctx, request.GetTransaction(), true)
}

func (s messagingService) AbortTransaction(ctx context.Context, request *varvev1.AbortTransactionRequest) (*varvev1.AbortTransactionResponse, error) {
	return &varvev1.AbortTransactionResponse{}, s.endTransaction(ctx, request.GetTransaction(), false)
}

func (s *Server) endTransaction(ctx context.Context, transaction string, commit bool) error {
	id, err := txnOf(transaction)
	if err != nil {
		return err
	}
	return s.Service.End(ctx, callerOf(ctx).Principal, id, commit)
}

func (s partitionService) Expect(ctx context.Context, request *varvev1.ExpectRequest) (*varvev1.ExpectResponse, error) {
	id, err := txnOf(request.GetTransaction())
	if err != nil {
		return nil, err
	}
	return &varvev1.ExpectResponse{}, s.Service.Expect(ctx, callerOf(ctx).Principal, id, []service.Participant{{Topic: request.GetTopic(), Subscription: request.GetSubscription()}})
}

// join holds up the stream at a transaction's first entry, until the coordinator has stored that the topic takes part.
func (p *appender) join(transaction string) (entry.TxnID, error) {
	id, err := txnOf(transaction)
	if err != nil || p.producer.HasJoined(id) {
		return id, err
	}
	outcome, err := p.producer.Join(p.ctx, id)
	if err == nil && outcome != service.Undecided {
		err = service.ErrOver(id, outcome)
	}
	return id, err
}

// expect refuses a request before any of it is stored, and has one write of the coordinator serve all its partitions.
func (p *publisher) expect(transaction string, partitions map[int32][]int) error {
	if transaction == "" {
		return nil
	}
	var participants []service.Participant
	for partition := range partitions {
		if l := p.lanes[partition]; l.expected != transaction {
			participants, l.expected = append(participants, service.Participant{Topic: l.topic.String()}), transaction
		}
	}
	id, err := txnOf(transaction)
	if err != nil || len(participants) == 0 {
		return err
	}
	return p.service.Expect(p.ctx, callerOf(p.ctx).Principal, id, participants)
}

// claim is settle for acks in a transaction. It does not wait, so those of several transactions share writes and hold up no credit.
func (r *receiver) claim(request *varvev1.ReceiveRequest) error {
	receipt, bytes := request.GetReceipt(), int64(request.SizeVT())
	if receipt == 0 || len(request.GetNacks())+len(request.GetRejects()) > 0 {
		return invalid("a request in a transaction needs a receipt, and takes no nacks or rejects")
	} else if err := r.owed.Acquire(r.ctx, 1); err != nil {
		return err
	} else if err := r.claimingBytes.Acquire(r.ctx, bytes); err != nil {
		return err
	}
	r.claiming.Go(func() {
		defer r.claimingBytes.Release(bytes)
		acks, err := claimsIn(request)
		if err == nil && len(acks.Entries) > 0 {
			err = r.await(func(done func(error)) { r.consumer.Ack(acks, done) })
		}
		r.queueReceipt(&varvev1.EntryReceipt{Receipt: receipt, Failure: grpcwire.FailureOf(statusOf(err))})
	})
	return nil
}

// errCumulativeClaim keeps each input to one output. Such an ack would pass over an earlier message
// that has come twice, and take one whose own transaction has aborted.
var errCumulativeClaim = invalid("a transaction takes no cumulative acknowledgement; name each message")

func claimsIn(request *varvev1.ReceiveRequest) (acks service.Acks, err error) {
	if slices.ContainsFunc(request.GetAcks(), (*varvev1.EntryAck).GetCumulative) {
		return acks, errCumulativeClaim
	}
	acks = acksOf(request, false)
	acks.Txn, err = txnOf(request.GetTransaction())
	return acks, err
}

// claimsOf gives a transaction that has only to be flushed. To the SDK a repeat is a conflict, but a request may be repeated.
func claimsOf(sdk *client.Client, consumer *client.Consumer, transaction string, ids []client.ID) (*client.Transaction, error) {
	if _, err := txnOf(transaction); err != nil {
		return nil, err
	}
	txn, seen := sdk.Transaction(transaction), map[client.ID]bool{}
	return txn, txn.AckIDs(consumer, slices.DeleteFunc(slices.Clone(ids), func(id client.ID) (repeat bool) {
		repeat, seen[id] = seen[id], true
		return repeat
	})...)
}

// claim ends the loans even if the transaction refuses them, since the SDK then gives the messages back.
func (p *pool) claim(ctx context.Context, request *varvev1.AckRequest) error {
	var txn *client.Transaction
	err := p.settle(request.GetIds(), func(ids ...client.ID) (err error) {
		txn, err = claimsOf(p.sdk, p.consumer, request.GetTransaction(), ids)
		return err
	})
	if err != nil || txn == nil {
		return err
	}
	return txn.Flush(ctx)
}

var transactionStates = map[service.Outcome]varvev1.TransactionState{
	service.Undecided: varvev1.TransactionState_TRANSACTION_STATE_OPEN, service.Committed: varvev1.TransactionState_TRANSACTION_STATE_COMMITTED,
	service.Aborted: varvev1.TransactionState_TRANSACTION_STATE_ABORTED,
}

func describeTransaction(t service.Transaction) *varvev1.Transaction {
	described := &varvev1.Transaction{Id: t.Txn.String(), State: transactionStates[t.Outcome], Role: text(t.Role), BeginTime: timestampOf(t.Began), Deadline: timestampOf(t.Deadline)}
	for _, p := range t.Participants {
		described.Participants = append(described.Participants, &varvev1.Participant{Topic: text(p.Topic), Subscription: text(p.Subscription)})
	}
	return described
}

func (s adminService) ListTransactions(ctx context.Context, request *varvev1.ListTransactionsRequest) (*varvev1.ListTransactionsResponse, error) {
	age, err := durationOf("older_than", request.GetOlderThan(), 0, 365*24*time.Hour)
	if err != nil {
		return nil, err
	}
	all, err := s.Service.Transactions(ctx, callerOf(ctx).Principal)
	response := &varvev1.ListTransactionsResponse{}
	for _, t := range all {
		if max(time.Since(t.Began), 0) >= age {
			response.Transactions = append(response.Transactions, describeTransaction(t))
		}
	}
	return response, err
}

func (s adminService) GetTransaction(ctx context.Context, request *varvev1.GetTransactionRequest) (*varvev1.GetTransactionResponse, error) {
	id, err := txnOf(request.GetTransaction())
	if err != nil {
		return nil, err
	}
	t, err := s.Service.Transaction(ctx, callerOf(ctx).Principal, id)
	return &varvev1.GetTransactionResponse{Transaction: describeTransaction(t)}, err
}

// ForceAbortTransaction goes by the route, which audits it.
func (s adminService) ForceAbortTransaction(ctx context.Context, request *varvev1.ForceAbortTransactionRequest) (*varvev1.ForceAbortTransactionResponse, error) {
	id, err := txnOf(request.GetTransaction())
	to := route{"/admin/v3/transactions", err}.and("/abortTransaction/%d/%d", id.Coordinator(), id.Sequence())
	return &varvev1.ForceAbortTransactionResponse{}, s.call(ctx, http.MethodPost, to, nil, nil)
}
