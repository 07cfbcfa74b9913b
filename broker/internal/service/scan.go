package service

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/queuewire"
)

// MaxFound is the most messages that one page has.
const MaxFound = 100

const (
	// maxScans bounds the pages of searches and redrives that a broker works on at once. Others wait.
	maxScans = 4
	// A page ends after pageFor, at MaxFound, or at one of these.
	pageFor        = time.Second
	maxFoundBytes  = 8 << 20
	maxReturnMoves = 5000
	// returnWithin is how long a page waits for its dead letters to arrive.
	returnWithin = 15 * time.Second
)

// place is a page's token.
type place struct {
	// The scan began at began, and goes on with a member of the span's first entry.
	began entry.Number
	topic.Span
	member int
}

const placeForm = "%d-%d-%d-%d"

func (p place) String() string { return fmt.Sprintf(placeForm, p.began, p.First, p.End, p.member) }

func parsePlace(token string, first func() (topic.Span, error)) (p place, err error) {
	if token == "" {
		p.Span, err = first()
		p.began = p.First
		return p, err
	}
	_, _ = fmt.Sscanf(token, placeForm, &p.began, &p.First, &p.End, &p.member) // Only the round trip tells.
	if p.String() != token || min(p.began, p.First, p.End, entry.Number(p.member)) < 0 {
		return p, refusal.New(refusal.Invalid, "%s is no token of a page", names.Quote(token))
	}
	return p, nil
}

func (s *Service) awaitTurnToScan(ctx context.Context) (release func(), err error) {
	select {
	case s.scans <- struct{}{}:
		return func() { <-s.scans }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// scanPage visits entries for about pageFor, and moves the place on.
func (s *Service) scanPage(ctx context.Context, t *Topic, at *place, visit func(*entry.Entry) (more bool)) (err error) {
	release, err := s.awaitTurnToScan(ctx)
	if err != nil {
		return err
	}
	defer release()
	const checkEveryBytes = 256 << 10
	began, unchecked := time.Now(), 0
	next, err := t.Scan(ctx, at.Span, func(e *entry.Entry) bool {
		if unchecked += len(e.Payload) + 256; unchecked < checkEveryBytes {
			return visit(e)
		}
		unchecked = 0
		return visit(e) && time.Since(began) < pageFor
	})
	if next == at.First && err == nil {
		next = at.End // The topic has been made again, and is shorter.
	}
	at.First = next
	return err
}

func describePage(t *Topic, at place, page *queuewire.Page) (err error) {
	if at.First < at.End {
		page.Next = at.String()
	}
	if page.ScannedBytes, err = t.BytesIn(topic.Span{First: at.began, End: at.First}); err == nil {
		page.LeftBytes, err = t.BytesIn(at.Span)
	}
	return err
}
