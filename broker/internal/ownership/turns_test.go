package ownership

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// stuckLoads is a table whose loads end only when the test says so.
type stuckLoads struct {
	*Table[Topic]
	slots []*slot[Topic]

	mu     sync.Mutex
	finish []func(Topic, error)
}

func askFor(count int) *stuckLoads {
	l := &stuckLoads{}
	l.Table = NewTable(func(_ names.Topic, _ []metastore.Condition, _ func(), done func(Topic, error)) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.finish = append(l.finish, done)
	}, slog.New(slog.DiscardHandler))
	for i := range count {
		l.slots = append(l.slots, l.start(names.Topic{Local: fmt.Sprint(i)}, nil))
	}
	return l
}

func (l *stuckLoads) wantBegun(t *testing.T, want int) {
	t.Helper()
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.finish) != want {
		t.Fatalf("%d loads have begun; want %d", len(l.finish), want)
	}
}

func (l *stuckLoads) fail(i int) {
	l.mu.Lock()
	done := l.finish[i]
	l.mu.Unlock()
	done(nil, errors.New("failed"))
}

func TestLoadsTakeTurnsAndStuckOnesHoldUpTheRestOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := askFor(10_000)
		l.wantBegun(t, parallelLoads)
		l.fail(0)
		l.wantBegun(t, parallelLoads+1)
		time.Sleep(slowLoad)
		l.wantBegun(t, 3*parallelLoads+1)
		l.fail(1)
		l.wantBegun(t, 3*parallelLoads+1)
		time.Sleep(4 * slowLoad)
		l.wantBegun(t, 10_000)
	})
}

func TestClosingWaitsForNoLoadThatHasNotBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, shut := askFor(parallelLoads+5), make(chan error)
		go func() { shut <- l.Shut(t.Context()) }()
		if _, err := l.slots[parallelLoads].wait(t.Context()); !errors.Is(err, ErrStopping) {
			t.Errorf("a load that was waiting gives %v", err)
		}
		for _, done := range l.finish {
			done(nil, errors.New("failed"))
		}
		if err := <-shut; err != nil {
			t.Error(err)
		}
		l.wantBegun(t, parallelLoads)
	})
}
