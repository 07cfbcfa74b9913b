package log

import (
	"fmt"
	"slices"
	"sort"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// pageLinks is how many links a topic's record holds before they move to a page,
// which keeps each rollover's write small however long the chain is.
const pageLinks = 128

// point is a place between entries, measured by what came before it.
type point struct {
	entries    entry.Number
	messages   int64
	bytes      int64
	unixMillis int64
}

type link struct {
	ledger entry.LedgerID
	start  point
}

// chain maps between a topic's entry numbers and its ids. It does no I/O.
type chain struct {
	// trimmed is the last ledger to have been deleted, and where the chain starts after it.
	trimmed link
	links   []link // Only the last can be empty.
	end     point  // After the last confirmed entry.
}

func decodeLink(l *metapb.Link) link {
	return link{entry.LedgerID(l.GetLedger()), point{entry.Number(l.GetEntriesBefore()), l.GetMessagesBefore(), l.GetBytesBefore(), l.GetStartUnixMillis()}}
}

func (l link) encode() *metapb.Link {
	return &metapb.Link{
		Ledger: int64(l.ledger), EntriesBefore: int64(l.start.entries), MessagesBefore: l.start.messages,
		BytesBefore: l.start.bytes, StartUnixMillis: l.start.unixMillis,
	}
}

// decodeChain takes a topic's record, and the pages that it counts. It refuses links that are out of order, since
// every search depends on that.
func decodeChain(record *metapb.Topic, pages []*metapb.ChainPage) (c chain, err error) {
	c.trimmed = decodeLink(record.GetStart())
	c.end = c.trimmed.start
	if c.trimmed.ledger < 0 || c.end.entries < 0 {
		return chain{}, fmt.Errorf("%w: the topic's record in etcd starts at entry %d, after ledger %d", ledger.ErrCorrupt, c.end.entries, c.trimmed.ledger)
	}
	for _, page := range append(slices.Clip(pages), &metapb.ChainPage{Links: record.GetLinks()}) {
		for _, stored := range page.GetLinks() {
			switch next, isFirst := decodeLink(stored), len(c.links) == 0; {
			case isFirst && next.ledger <= c.trimmed.ledger: // A page stays until all of it is trimmed.
			case next.ledger <= c.lastLedger() || next.start.entries < c.end.entries || isFirst && next.start.entries != c.end.entries:
				return chain{}, fmt.Errorf("%w: in the topic's record in etcd, ledger %d from entry %d cannot follow ledger %d and entry %d",
					ledger.ErrCorrupt, next.ledger, next.start.entries, c.lastLedger(), c.end.entries)
			default:
				c.extend(next)
			}
		}
	}
	return c, nil
}

func (c *chain) trim(count int) {
	c.trimmed = link{c.links[count-1].ledger, c.endOf(count - 1)}
	c.links = slices.Clone(c.links[count:])
}

// extend adds a link, in place of the last if that is empty.
func (c *chain) extend(next link) {
	if n := len(c.links); n > 0 && c.links[n-1].start.entries == next.start.entries {
		c.links = c.links[:n-1]
	}
	c.links, c.end = append(c.links, next), next.start
}

// storeLink does to a topic's record what extend does to the chain.
func storeLink(claim *metastore.Claim, record *metapb.Topic, next link) (also []metastore.Write) {
	if n := len(record.Links); n > 0 && record.Links[n-1].GetEntriesBefore() == int64(next.start.entries) {
		also = append(also, ledger.Delete(entry.LedgerID(record.Links[n-1].GetLedger())))
		record.Links = record.Links[:n-1]
	}
	if len(record.Links) >= pageLinks {
		also = append(also, metastore.Put(metastore.ChainPageKey(claim.Name(), record.Pages), &metapb.ChainPage{Links: record.Links}))
		record.Pages, record.Links = record.Pages+1, nil
	}
	record.Links = append(record.Links, next.encode())
	return also
}

// lastLedger is zero if there has never been one.
func (c *chain) lastLedger() entry.LedgerID {
	if len(c.links) == 0 {
		return c.trimmed.ledger
	}
	return c.links[len(c.links)-1].ledger
}

func (c *chain) endOf(i int) point { return c.startOf(i + 1) }

// linkOf takes the number of a confirmed entry.
func (c *chain) linkOf(n entry.Number) (found link, end point) {
	i := sort.Search(len(c.links), func(i int) bool { return c.links[i].start.entries > n }) - 1
	return c.links[i], c.endOf(i)
}

// after is the index of the first link past a ledger.
func (c *chain) after(id entry.LedgerID) int {
	return sort.Search(len(c.links), func(i int) bool { return c.links[i].ledger > id })
}

// startOf takes any index up to the count of links.
func (c *chain) startOf(i int) point {
	if i < len(c.links) {
		return c.links[i].start
	}
	return c.end
}

func (c *chain) idOf(n entry.Number) entry.ID {
	if n < c.trimmed.start.entries {
		return entry.Earliest
	}
	found, _ := c.linkOf(n)
	return entry.ID{Ledger: found.ledger, Entry: int64(n - found.start.entries)}
}

// find returns the first entry at or after id, or the end, and whether that entry is id.
func (c *chain) find(id entry.ID) (n entry.Number, exact bool) {
	i := sort.Search(len(c.links), func(i int) bool { return c.links[i].ledger >= id.Ledger })
	if i == len(c.links) {
		return c.end.entries, false
	}
	start, end := c.links[i].start.entries, c.endOf(i).entries
	switch {
	case c.links[i].ledger > id.Ledger || id.Entry < 0:
		return start, false
	case id.Entry >= int64(end-start):
		return end, false
	}
	return start + entry.Number(id.Entry), true
}

// spanOfTime brackets the first entry at or after a time: it is in from..to, inclusive,
// where the end counts as an entry.
func (c *chain) spanOfTime(unixMillis int64) (from, to entry.Number) {
	i := sort.Search(len(c.links), func(i int) bool { return c.links[i].start.unixMillis >= unixMillis }) - 1
	if i < 0 {
		return c.trimmed.start.entries, c.trimmed.start.entries
	}
	return c.links[i].start.entries, c.endOf(i).entries
}
