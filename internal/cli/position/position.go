// Package position reads the places in a topic that commands take: its ends, times and ids.
package position

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// IDPrefix starts an id wherever a time could stand too, since 14:30 reads as either.
const IDPrefix = "id:"

// The ends of a topic.
var (
	Earliest = Position{Text: "earliest"}
	Latest   = Position{Text: "latest"}
)

// Position is an end of a topic, a time or an id.
type Position struct {
	// Text is as it was written.
	Text string
	// Time is zero for an end and for an id.
	Time time.Time
	// Ago is nil unless the time was counted back from now.
	Ago *time.Duration
	ID  *entry.ID
}

func (p Position) String() string { return p.Text }

// Parse takes an end, a time, or how long ago.
func Parse(text string) (Position, error) {
	if text == Earliest.Text || text == Latest.Text {
		return Position{Text: text}, nil
	}
	if at, err := ParseTime(text); err == nil {
		return Position{Text: text, Time: at}, nil
	}
	if ago, err := units.ParseDuration(text); err == nil && strings.ContainsFunc(text, unicode.IsLetter) {
		return Position{Text: text, Time: SinceEpoch(time.Now().Add(-ago)), Ago: &ago}, nil
	}
	return Position{}, fmt.Errorf("%s is not earliest, latest, a time like 2026-01-31T09:00:00Z, or a duration like 15m", names.Quote(text))
}

// ParseWithID takes an id as well.
func ParseWithID(text string) (Position, error) {
	if strings.HasPrefix(text, IDPrefix) {
		id, err := ParseID(text)
		return Position{Text: text, ID: &id}, err
	} else if _, err := ParseID(text); err == nil {
		return Position{}, fmt.Errorf("%s is unclear; write a message's id as %s%[1]s, and a time with its date, like 2026-01-31T09:00", text, IDPrefix)
	}
	p, err := Parse(text)
	if err != nil {
		err = fmt.Errorf("%s is not earliest, latest, an id like id:12:0, a time like 2026-01-31T09:00:00Z, or a duration like 15m", names.Quote(text))
	}
	return p, err
}

// ParseOnlyID is for a flag that takes no time, but might be given one.
func ParseOnlyID(text string) (Position, error) {
	if !strings.HasPrefix(text, IDPrefix) {
		return Position{}, fmt.Errorf("%s is not an id like id:12:0", names.Quote(text))
	}
	return ParseWithID(text)
}

// ParseID takes one with the prefix or without.
func ParseID(text string) (entry.ID, error) {
	ledgerText, entryText, _ := strings.Cut(strings.TrimPrefix(text, IDPrefix), ":")
	ledger, ledgerErr := strconv.ParseUint(ledgerText, 10, 63)
	number, entryErr := strconv.ParseUint(entryText, 10, 63)
	if ledgerErr != nil || entryErr != nil {
		return entry.ID{}, fmt.Errorf("%s is not an id of the form LEDGER:ENTRY", names.Quote(text))
	}
	return entry.ID{Ledger: entry.LedgerID(ledger), Entry: int64(number)}, nil
}

// ParseTime takes one with no zone for local. The client keeps nanoseconds in 64 bits, which end in 2262.
func ParseTime(text string) (time.Time, error) {
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil && at.Year() <= 2200 {
			return SinceEpoch(at), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time like 2026-01-31T09:00:00Z", names.Quote(text))
}

// ParsePast takes a time, or how long ago.
func ParsePast(text string) (time.Time, error) {
	p, err := Parse(text)
	if err != nil || p.Time.IsZero() {
		err = fmt.Errorf("%s is not a time like 2026-01-31T09:00:00Z, or how long ago, like 15m", names.Quote(text))
	}
	return p.Time, err
}

// SinceEpoch keeps a time from wrapping round in Pulsar's unsigned milliseconds, where zero means none.
func SinceEpoch(at time.Time) time.Time {
	if first := time.UnixMilli(1); at.Before(first) {
		return first
	}
	return at
}
