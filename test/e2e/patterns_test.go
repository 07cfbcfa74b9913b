package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
)

func TestWatcherHearsOfTopicsThatMatch(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "orders-old")
	s.cli("", "topic", "create", "other")
	watch := func(pattern string) *raw {
		r := s.connected()
		r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_WATCH_TOPICS.Enum(), WatchTopics: &pulsarpb.WatchTopics{
			Request: new(uint64(1)), Watcher: new(uint64(1)), Namespace: new("public/default"), Pattern: &pattern,
		}})
		return r
	}
	const prefix = "persistent://public/default/"
	r := watch(prefix + "orders-[a-z]+")
	if started := r.expect(pulsarpb.Kind_KIND_WATCH_STARTED).WatchStarted; !slices.Equal(started.GetTopics(), []string{prefix + "orders-old"}) {
		t.Fatalf("it starts with %v", started)
	}
	s.cli("", "topic", "create", "orders-1")
	s.cli("", "topic", "create", "orders-new", "--partitions", "2")
	change := r.expect(pulsarpb.Kind_KIND_TOPICS_CHANGED).TopicsChanged
	if !slices.Equal(change.GetAdded(), []string{prefix + "orders-new-partition-0", prefix + "orders-new-partition-1"}) || len(change.GetRemoved()) > 0 {
		t.Fatalf("the change is %v", change)
	}
	if reason := watch("(?<=x").expect(pulsarpb.Kind_KIND_FAILURE).Failure.GetReason(); !regexp.MustCompile("pattern .* syntax").MatchString(reason) {
		t.Fatalf("a bad pattern gives %q", reason)
	}
}

func TestAPatternMayNameAMissingNamespace(t *testing.T) {
	_, err := startServer(t).client().Subscribe(pulsar.ConsumerOptions{TopicsPattern: "persistent://public/missing/.*", SubscriptionName: "s"})
	testkit.Must(t, err)
}

func TestPatternThatWouldCompileToMegabytesIsRefused(t *testing.T) {
	r := startServer(t).connected()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_WATCH_TOPICS.Enum(), WatchTopics: &pulsarpb.WatchTopics{
		Request: new(uint64(1)), Watcher: new(uint64(1)), Namespace: new("public/default"), Pattern: new("(?:" + strings.Repeat("ab", 1000) + "){1000}"),
	}})
	wantParts(t, r.outcome(), "repeats are written out")
}
