package queuerule

import (
	"testing"
	"time"

	"github.com/varve-io/varve/client/queue"
)

func TestBackoffDoublesUpToItsMost(t *testing.T) {
	s := &queue.Settings{Backoff: time.Second, MaxBackoff: 5 * time.Second}
	for failures, want := range map[uint32]time.Duration{1: 1, 2: 2, 3: 4, 4: 5, 1 << 31: 5} {
		if got := WaitAfter(s, failures); got != want*time.Second {
			t.Errorf("after %d failures it waits %v", failures, got)
		}
	}
	if s.MaxBackoff = 0; WaitAfter(s, 9) != time.Second {
		t.Errorf("with no most it waits %v", WaitAfter(s, 9))
	}
}
