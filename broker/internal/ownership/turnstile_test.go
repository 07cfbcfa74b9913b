package ownership

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

func TestLoadsTakeTurnsAndAStuckOneGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      sync.Mutex
			started []string
			finish  []func(Topic, error)
		)
		load := InTurns(func(name names.Topic, _ []metastore.Condition, _ func(), done func(Topic, error)) {
			mu.Lock()
			defer mu.Unlock()
			started, finish = append(started, name.Local), append(finish, done)
		}, 2, time.Second)
		want := func(locals ...string) {
			t.Helper()
			if synctest.Wait(); !slices.Equal(started, locals) {
				t.Fatalf("%v have started; want %v", started, locals)
			}
		}
		for i := range 5 {
			load(names.Topic{Local: fmt.Sprint(i)}, nil, nil, func(Topic, error) {})
		}
		want("0", "1")
		time.Sleep(time.Second / 2)
		finish[1](nil, nil)
		want("0", "1", "2")
		time.Sleep(time.Second / 2)
		want("0", "1", "2", "3")
		finish[0](nil, nil)
		want("0", "1", "2", "3")
		finish[2](nil, nil)
		want("0", "1", "2", "3", "4")
	})
}
