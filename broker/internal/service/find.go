package service

import (
	"context"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/route"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/queue"
)

func isSought(search *queuewire.Search, head batch.Head) bool {
	return (search.Key == nil || string(head.Key()) == *search.Key) &&
		!slices.ContainsFunc(search.Conditions, func(c queue.Condition) bool { return !route.Meets(head, c) })
}

// Find gives one page of a search of a partition, with at most limit messages if that is not zero. The first has no token.
func (s *Service) Find(ctx context.Context, t *Topic, name names.Topic, search queuewire.Search, token string, limit int64) (page queuewire.Page, err error) {
	at, err := parsePlace(token, func() (topic.Span, error) { return t.SpanOf(search.Since, search.Until) })
	if err != nil {
		return page, err
	}
	if limit == 0 || limit > maxFound {
		limit = maxFound
	}
	var places []topic.Place
	first, firstMember, stoppedAt, bytes := at.First, at.member, 0, 0
	err = s.scanPage(ctx, t, &at, func(e *entry.Entry) bool {
		opened := batch.Open(e.Payload)
		if e.Messages == 0 {
			return true // A chunked message is found at its last chunk.
		} else if opened.Sealed && (search.Key != nil || len(search.Conditions) > 0) {
			page.Sealed++
			return true
		}
		for i := range opened.Len() {
			if e.Number == first && i < firstMember || !isSought(&search, opened.Head(i)) {
				continue
			}
			found, place := describeFound(name, e, &opened, i)
			page.Found, places = append(page.Found, found), append(places, place)
			if bytes += len(found.Key) + len(found.Payload); opened.IsDivisible() {
				bytes += opened.Bytes(i) - len(opened.Payload(i))
			} else {
				bytes += len(e.Payload) - len(opened.Payload(i))
			}
			if int64(len(places)) >= limit || bytes >= maxFoundBytes {
				stoppedAt = (i + 1) % opened.Len()
				return false
			}
		}
		return true
	})
	if at.member = stoppedAt; err != nil {
		return page, err
	} else if stoppedAt > 0 {
		at.First--
	}
	states, err := t.StatesOf(places)
	for i, each := range states {
		for _, state := range each {
			page.Found[i].Standings = append(page.Found[i].Standings, queuewire.Standing{
				Subscription: state.Subscription, State: state.State, Consumer: state.Consumer, UntilMillis: max(state.Until.UnixMilli(), 0), Failures: state.Failures,
			})
		}
	}
	if err != nil {
		return page, err
	}
	return page, describePage(t, at, &page)
}

func describeFound(name names.Topic, e *entry.Entry, opened *batch.Opened, member int) (queuewire.Found, topic.Place) {
	_, partition, _ := name.Partition()
	found := queuewire.Found{
		Ledger: int64(e.ID.Ledger), Entry: e.ID.Entry, Partition: partition, Index: int32(member), BatchSize: int32(e.Messages), StoredMillis: e.UnixMillis,
		PayloadBytes: int64(len(opened.Payload(member))), Opaque: true, Standings: []queuewire.Standing{},
	}
	place := topic.Place{Number: e.Number, Member: member, DueMillis: e.DueMillis, For: e.For}
	if opened.Sealed {
		place.Member = entry.Whole
		return found, place
	}
	head := opened.Head(member)
	for name, value := range head.Properties() {
		if found.Properties == nil {
			found.Properties = map[string]string{}
		}
		found.Properties[strings.ToValidUTF8(string(name), "\uFFFD")] = string(value)
	}
	if payload, readable := opened.Plain(member); readable {
		found.Payload, found.PayloadBytes, found.Opaque = slices.Clone(payload[:min(len(payload), queuewire.PayloadShown)]), int64(len(payload)), false
	}
	found.Key = string(head.Key())
	return found, place
}
