package carry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/metastore"
)

// ServeHTTP answers another broker.
func (c *Carrier) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	target, parcel, err := readParcel(http.MaxBytesReader(w, call.Body, maxParcelBytes))
	if err == nil {
		err = c.takeIn(call.Context(), target, parcel)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.WriteHeader(http.StatusConflict)
	_ = json.NewEncoder(w).Encode(refusal.Error{Kind: refusal.KindOf(err), Reason: err.Error()}) // It fails only if the peer has gone.
}

func readParcel(from io.Reader) (target names.Topic, parcel *statepb.Parcel, err error) {
	parcel = &statepb.Parcel{}
	body, err := io.ReadAll(from)
	if err == nil {
		err = parcel.UnmarshalVTUnsafe(body)
	}
	if err == nil {
		target, err = service.ParseTopic(parcel.GetTopic())
	}
	return target, parcel, err
}

// envelopeOf refuses an entry whose repeats could not be told.
func envelopeOf(parcel *statepb.Parcel, e *statepb.ParcelEntry) (entry.Envelope, error) {
	envelope, err := batch.Inspect(e.GetPayload())
	envelope.Producer, envelope.Sequence, envelope.Highest = parcel.GetProducer(), e.GetFirstSequence(), e.GetLastSequence()
	envelope.Idempotent, envelope.Moved = true, true
	if err == nil && (envelope.Producer == 0 || envelope.Sequence < 0 || envelope.Highest < envelope.Sequence) {
		err = fmt.Errorf("a parcel needs a producer and sequence numbers in order, not %d to %d of %d", envelope.Sequence, envelope.Highest, envelope.Producer)
	}
	return envelope, err
}

func (c *Carrier) takeIn(ctx context.Context, target names.Topic, parcel *statepb.Parcel) error {
	who := service.Principal{Role: parcel.GetRole()}
	request := producing(target)
	if parcel.GetPutBack() {
		request.Action, request.Subscription = service.Consume, parcel.GetOnlyFor()
	}
	return c.config.Service.WithTopic(ctx, who, request, false, func(t *service.Topic) error {
		p := topic.Parcel{Role: who.Role, Needs: request.Action, For: parcel.GetOnlyFor(), Keeper: parcel.GetKeeper()}
		stored, err := t.LastSequence(parcel.GetProducer())
		if err != nil {
			return err
		}
		// Only what is new counts against a rate, or a round that takes long would never end.
		messages, fresh, size := 0, 0, 0
		for _, e := range parcel.GetEntries() {
			envelope, err := envelopeOf(parcel, e)
			if err == nil {
				err = t.Vet(&envelope, len(e.GetPayload())-headroomBytes, func() bool { return batch.IsEncrypted(e.GetPayload()) })
			}
			if err != nil {
				return err
			}
			if p.Envelopes, size = append(p.Envelopes, envelope), size+len(e.GetPayload()); envelope.Highest > stored {
				messages, fresh = messages+int(envelope.Messages), fresh+len(e.GetPayload())
			}
		}
		if fresh == 0 {
			return nil
		}
		for wait := t.Pace(messages, fresh); wait > 0; wait = t.Pace(messages, fresh) {
			if metastore.Sleep(ctx, wait); ctx.Err() != nil {
				return refusal.New(refusal.QuotaHolds, "%v is held to its publish rate", target)
			}
		}
		memory, key := c.config.Memory, underWay{target, parcel.GetProducer()}
		if _, already := c.writing.LoadOrStore(key, true); already {
			return errSlow
		}
		if err = memory.Lag.Acquire(ctx, 0); err == nil {
			err = memory.Writes.Acquire(ctx, int64(size))
		}
		if err != nil {
			c.writing.Delete(key)
			return err
		}
		for _, e := range parcel.GetEntries() {
			draft := entry.NewDraft(len(e.GetPayload()))
			copy(draft.Payload(), e.GetPayload())
			p.Drafts = append(p.Drafts, draft)
		}
		return untilEnded(ctx, func() error {
			defer c.writing.Delete(key)
			defer memory.Writes.Release(int64(size))
			return t.TakeIn(p)
		})
	})
}

var errSlow = errors.New("the topic has not confirmed the messages in time")

// untilEnded leaves work to go on by itself once ctx ends.
func untilEnded(ctx context.Context, work func() error) error {
	outcome := make(chan error, 1)
	go func() { outcome <- work() }()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return errSlow
	}
}
