package topic

import (
	"errors"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/metastore"
)

func TestOwnerInDoubtAsksItsBookiesBeforeItAdmitsAClient(t *testing.T) {
	s := newSite(t)
	old := s.load()
	testkit.Must(t, old.EnsureSubscription("s"))
	testkit.Eventually(t, "the state's ledger is recorded", func() bool {
		stored, _ := metastore.Get(t.Context(), s.config.KV, metastore.TopicKey(s.name))
		return stored.Record.GetStateLedger() != 0
	})
	s.inDoubt.Store(true)
	testkit.Must(t, old.EnsureSubscription("s"))
	s.load()
	if err := old.EnsureSubscription("s"); !errors.Is(err, ErrClosed) {
		t.Fatalf("a request to the deposed owner gives %v", err)
	}
}
