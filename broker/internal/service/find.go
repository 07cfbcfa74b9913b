package service

import (
	"context"
	"slices"

	"github.com/varve-io/varve/broker/internal/route"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/queuewire"
)

func isSought(search *queuewire.Search, head batch.Head) bool {
	return (search.Key == nil || string(head.Key()) == *search.Key) &&
		!slices.ContainsFunc(search.Conditions, func(c queue.Condition) bool { return !route.Meets(head, c) })
}

// Find gives one page of a search of a partition, with at most limit messages if that is not zero. The first has no token.
func (s *Service) Find(ctx context.Context, t *Topic, search queuewire.Search, token string, limit int64, decode bool) (page queuewire.Page, err error) {
	at, err := parsePlace(token, func() (topic.Span, error) { return t.SpanOf(search.Since, search.Until) })
	if err != nil {
		return page, err
	}
	if limit == 0 || limit > MaxFound {
		limit = MaxFound
	}
	var all finds
	f := s.newFinder(ctx, t, decode)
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
			found, place := f.describe(e, &opened, i)
			all.found, all.places = append(all.found, found), append(all.places, place)
			if bytes += len(found.Key) + len(found.Payload) + len(found.Decoded); opened.IsDivisible() {
				bytes += opened.Bytes(i) - len(opened.Payload(i))
			} else {
				bytes += len(e.Payload) - len(opened.Payload(i))
			}
			if int64(len(all.found)) >= limit || bytes >= maxFoundBytes {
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
	if err := all.addStandings(t); err != nil {
		return page, err
	}
	page.Found = all.found
	return page, describePage(t, at, &page)
}
