package txn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// Path is where brokers pass calls on to each other. It is only for members.
const Path = "/varve/transactions"

func (r *Router) post(ctx context.Context, address string, q request) ([]Info, error) {
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+Path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	call.Header.Set(ownership.KeyHeader, r.config.Key)
	reply, err := r.config.Peers.RoundTrip(call)
	if err != nil {
		return nil, fmt.Errorf("cannot pass the call on to %s: %w", address, err)
	}
	defer func() { _ = reply.Body.Close() }()
	if body, err = io.ReadAll(io.LimitReader(reply.Body, maxCallBytes)); err != nil || reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, reply.Status)
	}
	answer, err := decodeResponse(body)
	if err != nil {
		return nil, fmt.Errorf("cannot read the answer of %s: %w", address, err)
	} else if answer.Refusal != nil {
		return nil, answer.Refusal
	}
	return answer.Infos, nil
}

func decodeResponse(body []byte) (answer response, err error) {
	if err = json.Unmarshal(body, &answer); err == nil && slices.ContainsFunc(answer.Infos, func(info Info) bool {
		return info.Outcome < topic.Undecided || info.Outcome > topic.Forgotten
	}) {
		err = errors.New("it has an outcome that this binary does not know")
	}
	return answer, err
}

func decodeRequest(body io.Reader) (q request, err error) {
	// One that breaks off is worth sending again, and so is no refusal.
	if err := json.NewDecoder(body).Decode(&q); err != nil {
		return q, err
	}
	if err := q.check(); err != nil {
		return q, refusal.New(refusal.Invalid, "the call %s cannot be made: %v", names.Quote(string(q.Op)), err)
	}
	return q, nil
}

func isDecision(o topic.Outcome) bool { return o == topic.Committed || o == topic.Aborted }

// check makes sure of what a Router's own calls have by the way they are made. A coordinator would store the rest, and fail to load.
func (q *request) check() error {
	if _, err := names.NewTopic(q.Topic.Tenant, q.Topic.Namespace, q.Topic.Local); err != nil {
		return err
	}
	for _, p := range q.Participants {
		if _, err := names.ParseTopic(p.Topic); err != nil {
			return err
		}
	}
	parent, index, _ := q.Topic.Partition()
	switch {
	case q.Op == opEnd && !isDecision(q.Outcome) || slices.ContainsFunc(q.Ended, func(s topic.Standing) bool { return !isDecision(s.Outcome) }):
		return errors.New("a transaction is either committed or aborted")
	case q.Op == opResolve:
	case parent != assignments || index >= entry.Coordinators:
		return fmt.Errorf("%v is no coordinator", q.Topic)
	case slices.ContainsFunc(q.Txns, func(id entry.TxnID) bool { return id.Coordinator() != uint64(index) }):
		return errors.New("it names a transaction of another coordinator")
	case q.Op == opBegin && (len(q.Txns) > 0 || q.Timeout <= 0 || q.Timeout > MaxTimeout):
		return fmt.Errorf("it takes no transaction, and a timeout of at most %v", MaxTimeout)
	case (q.Op == opEnd || q.Op == opJoin || q.Op == opExpect) && len(q.Txns) != 1:
		return errors.New("it takes one transaction")
	}
	return nil
}

// ServeHTTP answers another broker.
func (r *Router) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	var answer response
	q, err := decodeRequest(http.MaxBytesReader(w, call.Body, maxCallBytes))
	if err == nil {
		answer.Infos, err = r.attempt(call.Context(), q)
	}
	if err != nil {
		answer = response{Refusal: &refusal.Error{Kind: refusal.KindOf(err), Reason: err.Error()}}
	}
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the peer has gone.
}
