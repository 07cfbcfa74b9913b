package policy

import (
	"encoding/json"
	"testing"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

// FuzzValues wants whatever is accepted, in our words or Pulsar's, to be read back the same from where it is stored.
func FuzzValues(f *testing.F) {
	for i, p := range Table {
		body, _ := json.Marshal(p.ToPulsar(p.Default))
		f.Add(uint8(i), p.Default)
		f.Add(uint8(i), string(body))
		for _, value := range []string{"7d,10GiB", "1000,bytes=10MiB,per=1m", "on,max=7d", "1h,caught-up", "3/3/2", "a+b,secondary=c", "1h,then=evict", "90s", "s3://b/p"} {
			if _, err := p.Check(value); err == nil {
				f.Add(uint8(i), value)
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		p := Table[int(which)%len(Table)]
		var accepted []string
		frugal.Check(t, len(text), 0, func() {
			if value, err := p.Check(text); err == nil {
				accepted = append(accepted, value)
			}
			if value, err := p.FromPulsar([]byte(text)); err == nil {
				accepted = append(accepted, value)
				p.AsWritten([]byte(text))
			}
		})
		for _, value := range accepted {
			if again, err := p.Check(value); again != value || value == "" || err != nil {
				t.Fatalf("%s: %q is stored as %q, which reads as %q, %v", p.Name, text, value, again, err)
			} else if _, err := json.Marshal(p.ToPulsar(value)); err != nil {
				t.Fatalf("%s: %q: %v", p.Name, value, err)
			}
		}
	})
}
