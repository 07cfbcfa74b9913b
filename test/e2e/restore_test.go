package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func objectsOf(place *s3test.Place, topic string) []string {
	return slices.DeleteFunc(place.Keys(), func(key string) bool { return !strings.Contains(key, "/public/default/"+topic) })
}

// loseEtcd stops every server, and starts an empty etcd in the place of a lone member.
func (c *cluster) loseEtcd() {
	for _, p := range []*process{c.brokers[0].process, c.brokers[1].process, c.bookies[0].process, c.bookies[1].process, c.bookies[2].process, c.members[0]} {
		p.kill()
	}
	args := c.members[0].args()
	testkit.Must(c.t, os.RemoveAll(args[slices.Index(args, "--data-dir")+1]))
	c.members[0].launch()
	testkit.Eventually(c.t, "etcd is back", func() bool {
		return strings.Contains(run(c.t, command(c.t, "metastore", "member", "list", "--etcd", c.etcd[0]), "").stdout, "leader")
	})
}

func TestClusterIsRestoredFromAnOldBackup(t *testing.T) {
	place := s3test.New(t)
	c := startCluster(t, 1, slices.Concat(storeFlags(place), []string{"--ledger-max-entries", "10", "--offload-lag", "0", "--sweep-every", "100ms"})...)
	s, file := c.brokers[0], filepath.Join(t.TempDir(), "backup")
	for _, topic := range []string{"offloaded", "trimmed", "grown", "deleted", "dropped", "copied"} {
		s.cli("", "subscription", "create", topic, "s")
		s.publish(topic, testkit.Numbered(0, 25)...)
	}
	s.offloadAll("deleted")
	s.cli("", "policy", "set", "copied", "offload-lag", "never")
	wantSame(t, s.tryCLI("", "topic", "offload", "copied").exitCode, 0)
	s.cli("", "topic", "create", "late")
	s.cli("", "policy", "set", "late", "retention", "none")
	wantParts(t, s.cli("", "backup", file), "Saved the metadata of cluster")

	// Each of these two takes three ledgers and its state off the bookies, after the three that were offloaded.
	s.cli("", "topic", "delete", "dropped")
	s.cli("", "topic", "delete", "copied")
	for _, b := range c.bookies {
		(&server{process: b.process, http: b.awaitBanner(regexp.MustCompile(`HTTP on (\S+)\.`))[1]}).awaitMetric("varve_bookie_deleted_ledgers_total", 11)
	}
	for _, topic := range []string{"offloaded", "trimmed", "grown", "new"} {
		s.publish(topic, testkit.Numbered(25, 45)...)
	}
	// Only a subscription that the backup lacks wants these.
	s.cli("", "subscription", "create", "late", "s")
	s.publish("late", testkit.Numbered(0, 15)...)
	last := pulsartest.Publish(t, s.client().Producer(unbatched("last")), "x")[0]
	for _, topic := range []string{"offloaded", "trimmed", "new", "late"} {
		s.offloadAll(topic)
	}
	s.cli("", "consume", "trimmed", "-s", "s", "-n", "35")
	s.cli("", "policy", "set", "trimmed", "retention", "none")
	s.cli("", "topic", "delete", "deleted")
	testkit.Eventually(t, "the objects have gone", func() bool {
		return len(objectsOf(place, "trimmed")) == 2 && len(objectsOf(place, "deleted"))+len(objectsOf(place, "copied")) == 0
	})
	restore := slices.Concat([]string{"restore", file, "--etcd", c.etcd[0]}, storeFlags(place))
	s.tryCLI("", restore...).wantRefusal(t, "is using this etcd")
	c.loseEtcd()
	objects := place.Keys()

	s.tryCLI("", restore[:4]...).wantRefusal(t, "--skip-bucket")
	report := strings.Join(strings.Fields(s.cli("", restore...)), " ")
	wantParts(t, report, "/deleted 0 0 3", "/offloaded 3 2 0", "/trimmed 0 2 3", "Restored the metadata")
	// Brokers come first, so no bookie can have moved the counter.
	for _, p := range []*process{s.process, c.brokers[1].process, c.bookies[0].process, c.bookies[1].process, c.bookies[2].process} {
		p.restart()
	}
	s.awaitStatus("Bookies up: 3 of 3.")

	// A ledger that was open has its later entries too. Those created since are known only through the bucket.
	for topic, want := range map[string][]string{
		"offloaded": testkit.Numbered(0, 45), "trimmed": testkit.Numbered(30, 45), "grown": testkit.Numbered(0, 30), "deleted": nil, "dropped": nil, "copied": nil,
	} {
		if id := pulsartest.Publish(t, s.client().Producer(unbatched(topic)), "next")[0]; id.LedgerID() < last.LedgerID()+1<<32 {
			t.Fatalf("ledger %d follows %d", id.LedgerID(), last.LedgerID())
		}
		pulsartest.WantPayloads(t, s.client().ReadAll(topic), append(want, "next")...)
	}
	wantText(t, s.cli("", "consume", "grown", "-s", "s", "-n", "30"), lines(0, 30))
	s.cli("", "topic", "create", "fresh")
	s.cli("", "policy", "set", "fresh", "retention", "none")
	s.publish("fresh", testkit.Numbered(0, 15)...)
	trimmed := func() float64 {
		return s.metric("varve_trimmed_ledgers_total") + c.brokers[1].metric("varve_trimmed_ledgers_total")
	}
	testkit.Eventually(t, "a ledger from after the restore is trimmed", func() bool { return trimmed() > 0 })
	wantText(t, s.decoded("late"), lines(0, 15))
	wantSame(t, slices.DeleteFunc(place.Keys(), func(key string) bool { return !slices.Contains(objects, key) }), objects)

	gaps, forgotten, _ := strings.Cut(s.cli("", "repair", "status"), "Written after etcd's backup")
	wantParts(t, gaps, "/trimmed", "/deleted", "/dropped", "/copied", "deleted after etcd's backup")
	wantParts(t, forgotten, "/grown", "/last")
	wantSame(t, regexp.MustCompile(`/(offloaded|grown) +\d+ +messages`).FindString(gaps), "")

	s.awaitStatus("varve repair release")
	wantParts(t, s.cli("", "repair", "release", "--dry-run"), "that etcd does not know, for good", "Lets topics be trimmed")
	s.cli("", "repair", "release")
	s.cli("", "topic", "unload", "late")
	testkit.Eventually(t, "what was kept has gone", func() bool {
		return len(objectsOf(place, "late")) == 0 && !strings.Contains(s.cli("", "repair", "status"), "Written after")
	})
	s.awaitStatus("Healthy")
}

func TestScheduledBackupsAreKeptAndRestored(t *testing.T) {
	s, place := startOffloading(t, "--backup-every", "1s", "--backup-keep", "1")
	backups := func() []string {
		return slices.DeleteFunc(place.Keys(), func(key string) bool { return !strings.HasSuffix(key, ".backup") })
	}
	s.publish("t", "a")
	testkit.Eventually(t, "there is one", func() bool { return len(backups()) > 0 })
	s.cli("", "tenant", "create", "kept")
	created := float64(time.Now().UnixMilli()) / 1000
	testkit.Eventually(t, "a later one has taken its place", func() bool { return s.metric("varve_backup_saved_timestamp_seconds") > created && len(backups()) == 1 })
	place.Fail(s3test.Answering(403, "AccessDenied"))
	s.awaitStatus("The last scheduled backup failed")
	s.kill()
	place.Fail(nil)

	name := strings.TrimSuffix(filepath.Base(backups()[0]), ".backup")
	wantParts(t, s.cli("", append([]string{"backup", "list"}, storeFlags(place)...)...), "standalone-", name)
	testkit.Must(t, os.RemoveAll(filepath.Join(s.dir, "etcd")))
	restore := append([]string{"restore", "--from-bucket", "--data-dir", s.dir}, storeFlags(place)...)
	s.tryCLI("", append(restore, "yesterday")...).wantRefusal(t, "no backup yesterday")
	wantParts(t, s.cli("", append(restore, "latest")...), "Restored the metadata")
	s.start()
	wantParts(t, s.cli("", "tenant", "list"), "kept")
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), "a")
}

func TestRestoreFollowsWhatWasOffloadedAndTrimmedSince(t *testing.T) {
	// In the long form, the chain is in pages before and after.
	known := scaled(7, 135)
	trimmed, all := known-5, 2*known
	bucket := t.TempDir()
	s := startServer(t, "--offload-url", "file://"+bucket, "--offload-lag", "0", "--sweep-every", "100ms", "--ledger-max-entries", "1")
	s.cli("", "policy", "set", "public/default", "retention", "none")
	objects := func() []string { return surely(filepath.Glob(bucket + "/*/public/default/t/*.ledger"))(t) }
	consume := func(first, end int) {
		t.Helper()
		wantText(t, s.cli("", "consume", "t", "-s", "s", "-n", fmt.Sprint(end-first)), lines(first, end))
		testkit.Eventually(t, "those are trimmed", func() bool { return len(objects()) == all-end })
	}
	s.cli("", "subscription", "create", "t", "s")
	s.publish("t", testkit.Numbered(0, known)...)
	s.offloadAll("t")
	s.cli("", "subscription", "create", "delayed", "s")
	s.cli("", "topic", "unload", "delayed")
	saved := s.cli("", "backup", "-", "--metadata-only")
	producer := s.client().Producer(unbatched("delayed"))
	send(t, producer, &pulsar.ProducerMessage{Payload: []byte("later"), DeliverAfter: time.Hour})
	pulsartest.Publish(t, producer, "now")
	producer.Close()
	s.offloadAll("delayed")
	s.publish("t", testkit.Numbered(known, all)...)
	s.offloadAll("t")
	consume(0, trimmed)
	s.kill()
	testkit.Must(t, os.RemoveAll(filepath.Join(s.dir, "etcd")))

	// Neither a mount that is absent nor an empty place passes for a bucket whose objects were deleted.
	restore := []string{"restore", "-", "--data-dir", s.dir, "--offload-url", "file://" + bucket}
	testkit.Must(t, os.Rename(bucket, bucket+"-away"))
	s.tryCLI(saved, restore...).wantRefusal(t, "is not mounted")
	testkit.Must(t, errors.Join(os.Mkdir(bucket, 0o700), os.WriteFile(bucket+"/varve-offload", nil, 0o600)))
	s.tryCLI(saved, restore...).wantRefusal(t, fmt.Sprintf("had %d of its ledgers", known))
	testkit.Must(t, errors.Join(os.RemoveAll(bucket), os.Rename(bucket+"-away", bucket)))

	wantParts(t, strings.Join(strings.Fields(s.cli(saved, restore...)), " "), fmt.Sprint("/t 0 ", known, trimmed))
	s.start()
	wantSame(t, s.backlogAt("t/stats", "s").MsgBacklog, all-trimmed)
	shared := s.client().Consumer(pulsar.ConsumerOptions{Topic: "delayed", SubscriptionName: "s", Type: pulsar.Shared})
	pulsartest.WantPayloads(t, pulsartest.Take(t, shared, 1), "now")
	if *whole {
		consume(trimmed, all-5)
		s.killAndRestart()
		trimmed = all - 5
	}
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), testkit.Numbered(trimmed, all)...)
}
