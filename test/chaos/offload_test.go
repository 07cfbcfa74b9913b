//go:build chaos && linux

package chaos

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/workload"
)

// A seed's ledgers are too small to be sent in parts. Here the owner dies with one part stored, and one under way.
func TestUploadOfADeadOwnerLeavesNoParts(t *testing.T) {
	t.Parallel()
	const messages = 30
	r := prepare(t, offloading(shape(3, 2), 0, "--ledger-max-bytes", "6MiB"))
	r.heal()
	var firstPartStored atomic.Bool
	r.Store.Impose(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		switch request.URL.Query().Get("partNumber") {
		case "":
			next.ServeHTTP(w, request)
		case "1":
			next.ServeHTTP(w, request)
			firstPartStored.Store(true)
		default:
			_, _ = io.Copy(io.Discard, request.Body) // Only then is the sender's death noticed.
			<-request.Context().Done()
		}
	})
	topic := workload.Topic{Name: "bulky"}
	owner, other := r.owner(topic)
	r.publish(other, workload.Producer{Name: "bulky", Topic: topic, Bytes: 256 << 10}, messages)
	r.await("the first part is stored", firstPartStored.Load)

	owner.Kill()
	unfinished, err := r.Store.Unfinished(r.context())
	if testkit.Must(t, err); len(unfinished) != 1 {
		t.Fatalf("the unfinished uploads are %q; want one", unfinished)
	}
	r.heal()
	r.verify(messages)
}
