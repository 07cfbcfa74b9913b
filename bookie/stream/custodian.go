package stream

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/idset"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/bookiepb"
)

var _ ledger.Custodian = (*Client)(nil)

// plain takes gRPC's wrapping off an error.
func plain(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(status.Convert(err).Message())
}

// Inventory implements ledger.Custodian.
func (c *Client) Inventory(ctx context.Context, from entry.LedgerID) (ledger.Inventory, error) {
	wire, err := bookiepb.NewBookieServiceClient(c.conn).Inventory(c.addressed(ctx), &bookiepb.InventoryRequest{FromLedger: int64(from)})
	page := ledger.Inventory{
		Next: entry.LedgerID(wire.GetNextLedger()), LimboBelow: entry.LedgerID(wire.GetLimboBelow()), LimboCause: wire.GetLimboCause(),
		LostBelow: entry.LedgerID(wire.GetLostBelow()), ScrubBytesLeft: wire.GetScrubBytesLeft(),
	}
	for _, h := range wire.GetHoldings() {
		entries, err := idset.Decode(h.GetEntries())
		if err != nil {
			return ledger.Inventory{}, err
		}
		page.Holdings = append(page.Holdings, ledger.Holding{
			Ledger: entry.LedgerID(h.GetLedger()), Entries: entries, Damage: h.GetDamage(), End: h.GetEnd(), Bytes: h.GetBytes(), Forgotten: h.GetForgotten(), Shed: h.GetShed(),
		})
	}
	return page, plain(err)
}

func (s *service) Inventory(ctx context.Context, request *bookiepb.InventoryRequest) (*bookiepb.InventoryResponse, error) {
	page, err := ledger.CustodianOf(s.bookie).Inventory(ctx, entry.LedgerID(request.GetFromLedger()))
	wire := &bookiepb.InventoryResponse{
		NextLedger: int64(page.Next), LimboBelow: int64(page.LimboBelow), LimboCause: page.LimboCause,
		LostBelow: int64(page.LostBelow), ScrubBytesLeft: page.ScrubBytesLeft,
	}
	for _, h := range page.Holdings {
		wire.Holdings = append(wire.Holdings, &bookiepb.Holding{
			Ledger: int64(h.Ledger), Entries: idset.Encode(h.Entries), Damage: h.Damage, End: h.End, Bytes: h.Bytes, Forgotten: h.Forgotten, Shed: h.Shed,
		})
	}
	return wire, err
}

// Copy implements ledger.Custodian.
func (c *Client) Copy(ctx context.Context, id entry.LedgerID, entries *roaring64.Bitmap, source ledger.BookieID) (int64, error) {
	response, err := bookiepb.NewBookieServiceClient(c.conn).Copy(c.addressed(ctx), &bookiepb.CopyRequest{Ledger: int64(id), Entries: idset.Encode(entries), Source: source})
	return response.GetBytes(), plain(err)
}

func (s *service) Copy(ctx context.Context, request *bookiepb.CopyRequest) (*bookiepb.CopyResponse, error) {
	entries, err := idset.Decode(request.GetEntries())
	if err != nil {
		return nil, err
	}
	bytes, err := ledger.CustodianOf(s.bookie).Copy(ctx, entry.LedgerID(request.GetLedger()), entries, request.GetSource())
	return &bookiepb.CopyResponse{Bytes: bytes}, err
}

// Shed implements ledger.Custodian.
func (c *Client) Shed(ctx context.Context, ids []entry.LedgerID) error {
	request := &bookiepb.ShedRequest{}
	for _, id := range ids {
		request.Ledgers = append(request.Ledgers, int64(id))
	}
	_, err := bookiepb.NewBookieServiceClient(c.conn).Shed(c.addressed(ctx), request)
	return plain(err)
}

func (s *service) Shed(ctx context.Context, request *bookiepb.ShedRequest) (*bookiepb.ShedResponse, error) {
	var ids []entry.LedgerID
	for _, id := range request.GetLedgers() {
		ids = append(ids, entry.LedgerID(id))
	}
	return &bookiepb.ShedResponse{}, ledger.CustodianOf(s.bookie).Shed(ctx, ids)
}

// Scrub implements ledger.Custodian.
func (c *Client) Scrub(ctx context.Context) error {
	_, err := bookiepb.NewBookieServiceClient(c.conn).Scrub(c.addressed(ctx), &bookiepb.ScrubRequest{})
	return plain(err)
}

func (s *service) Scrub(ctx context.Context, _ *bookiepb.ScrubRequest) (*bookiepb.ScrubResponse, error) {
	return &bookiepb.ScrubResponse{}, ledger.CustodianOf(s.bookie).Scrub(ctx)
}
