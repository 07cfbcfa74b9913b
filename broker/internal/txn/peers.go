package txn

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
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
	var answer response
	if body, err = io.ReadAll(io.LimitReader(reply.Body, maxCallBytes)); err != nil || reply.StatusCode != http.StatusOK || json.Unmarshal(body, &answer) != nil {
		return nil, fmt.Errorf("%s answered %s", address, reply.Status)
	} else if answer.Refusal != nil {
		return nil, answer.Refusal
	}
	return answer.Infos, nil
}

// ServeHTTP answers another broker.
func (r *Router) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	var (
		q      request
		answer response
	)
	err := json.NewDecoder(http.MaxBytesReader(w, call.Body, maxCallBytes)).Decode(&q)
	if err == nil {
		answer.Infos, err = r.attempt(call.Context(), q)
	}
	if err != nil {
		answer = response{Refusal: &refusal.Error{Kind: refusal.KindOf(err), Reason: err.Error()}}
	}
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the peer has gone.
}
