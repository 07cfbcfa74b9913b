package position

import (
	"testing"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func TestATimeOfDayIsNeverTakenForAnID(t *testing.T) {
	for _, text := range []string{"14:30", "9:05", "12:0", "14:30:00", "0", "00", "+0"} {
		for _, parse := range []func(string) (Position, error){Parse, ParseWithID, ParseOnlyID} {
			if p, err := parse(text); err == nil {
				t.Errorf("%s is read as %#v", text, p)
			}
		}
	}
	_, err := ParseWithID("14:30")
	testkit.WantError(t, err, "id:14:30", "with its date")
	if p, err := ParseWithID("id:14:30"); err != nil || *p.ID != (entry.ID{Ledger: 14, Entry: 30}) {
		t.Errorf("got %#v, %v", p, err)
	}
}

func TestTimesAsPeopleWriteThem(t *testing.T) {
	want := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-01-31T09:00:00Z", "2026-01-31 10:00:00+01:00", "2026-01-31T10:00:00+0100", "2026-01-31T09:00Z", "2026-01-31T09:00:00.000Z", want.Local().Format("2006-01-02 15:04"),
	} {
		if p, err := Parse(text); err != nil || !p.Time.Equal(want) {
			t.Errorf("%s is %v, %v", text, p.Time, err)
		}
	}
}

func FuzzPosition(f *testing.F) {
	for _, text := range []string{"earliest", "latest", "15m", "30000d", "id:12:0", "14:30", "1969-01-01", "2200-12-31T23:59:59.999-23:00", time.Unix(1e9, 1).Format(time.RFC3339Nano)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p Position
		var err error
		if frugal.Check(t, len(text), 0, func() { p, err = ParseWithID(text) }); err != nil {
			return
		}
		switch {
		case p.ID != nil:
			if again, err := ParseOnlyID(IDPrefix + p.ID.String()); err != nil || *again.ID != *p.ID {
				t.Errorf("%q is %v, which reads as %v, %v", text, p.ID, again.ID, err)
			}
		case p.Time.IsZero():
			if p != Earliest && p != Latest {
				t.Errorf("%q is nowhere", text)
			}
		case p.Time.UnixMilli() < 1 || !time.Unix(0, p.Time.UnixNano()).Equal(p.Time):
			t.Errorf("%q is %v, which the client cannot send", text, p.Time)
		}
	})
}
