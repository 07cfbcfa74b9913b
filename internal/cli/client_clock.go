package cli

import (
	"net/http"
	"time"

	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/names"
)

// now is the server's time, by which it stamps messages, to within a second.
func (a admin) now(topic names.Topic) (time.Time, error) {
	asked := time.Now()
	headers, _, err := a.send(http.MethodGet, topicPath(topic)+"/partitions", "")
	// Date has whole seconds, so this machine's clock is the better one wherever they agree.
	if date, dateErr := http.ParseTime(headers.Get("Date")); dateErr == nil && (time.Now().Before(date) || asked.Sub(date) >= time.Second) {
		return date, err
	}
	return time.Now(), err
}

// byItsClock counts how long ago from the server's time.
func (a admin) byItsClock(topic names.Topic, p position.Position) (position.Position, error) {
	if p.Ago == nil {
		return p, nil
	}
	now, err := a.now(topic)
	p.Time = position.SinceEpoch(now.Add(-*p.Ago))
	return p, err
}
