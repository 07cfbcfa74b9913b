package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestRotInStandaloneCostsOnlyItsEntry(t *testing.T) {
	s := startServer(t, "--offload-url", "file://"+t.TempDir(), "--offload-lag", "0s")
	client := s.client()
	for _, topic := range []string{"whole", "holed"} {
		producer := client.Producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
		pulsartest.Publish(t, producer, "first", "middle of "+topic, "third", "end of "+topic)
		producer.Close()
	}
	s.cli("", "subscription", "create", "holed", "s", "--from", "earliest")
	rot(t, filepath.Join(s.dir, "bookie"), "middle of holed")
	file := rot(t, filepath.Join(s.dir, "bookie"), "end of holed")

	// A read finds it.
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "holed", SubscriptionName: "s"})
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "first")
	s.log.Await(t, "a ledger cannot be repaired")
	status := s.tryCLI("", "repair", "status")
	status.wantRefusal(t, "1 ledger cannot be repaired")
	if wantParts(t, status.stdout, "public/default/holed", "1, 3", file); strings.Contains(status.stdout, "whole") {
		t.Errorf("an intact topic is listed:\n%s", status.stdout)
	}
	wantText(t, s.decoded("whole"), "first\nmiddle of whole\nthird\nend of whole\n")
	wantText(t, s.cli("", "repair", "accept-loss", "whole"), "No entry was given up.\n")
	s.tryCLI("", "repair", "accept-loss", "unknown").wantRefusal(t, "does not exist")

	wantParts(t, s.cli("", "repair", "accept-loss", "holed", "--dry-run"), "Gives up 2 entries of 1 ledger", "1, 3")
	wantParts(t, s.cli("", "repair", "accept-loss", "holed"), "1, 3")
	for string(pulsartest.Take(t, consumer, 1)[0].Payload()) != "third" {
		t.Log("the unacknowledged one came again")
	}
	pulsartest.WantPayloads(t, client.ReadAll("holed"), "first", "third")
	s.cli("later\n", "produce", "holed")
	s.succeed("topic", "offload", "holed")
	s.awaitRepair("the bookie's copies are gone", func(r repairReport) bool { return r.Ledgers <= 2 })
	s.killAndRestart()
	wantText(t, s.decoded("holed"), "first\nthird\nlater\n")
	s.awaitStatus("Healthy")
}

func TestTopicGoesOnWithoutItsEndOrItsState(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "10")
	client, dir := s.client(), filepath.Join(s.dir, "bookie")
	for _, topic := range []string{"endless", "stateless"} {
		consumer := client.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "of-" + topic, AckWithResponse: true})
		publishEach(t, client, topic, 0, 12)
		producer := client.Producer(pulsar.ProducerOptions{Topic: topic})
		pulsartest.Publish(t, producer, "last of "+topic)
		testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 13)[12]))
		consumer.Close()
		producer.Close()
	}
	s.kill()
	rot(t, dir, "of-stateless")
	// The record before it is all that says where this one belongs.
	for _, path := range segmentsIn(t, dir) {
		data, err := os.ReadFile(path)
		testkit.Must(t, err)
		if at := bytes.Index(data, []byte("last of endless")); at >= 0 {
			clear(data[at-150 : at])
			testkit.Must(t, os.WriteFile(path, data, 0o600))
		}
	}
	testkit.Must(t, os.RemoveAll(filepath.Join(dir, "index")))
	s.start()
	s.awaitRepair("both are reported", func(r repairReport) bool { return len(r.Losses) == 4 })
	wantParts(t, s.cli("", "repair", "accept-loss", "--all"), "subscriptions", "any at its end")

	// Neither subscription misses what is published next, and the one with no state starts again.
	for _, topic := range []string{"endless", "stateless"} {
		s.cli("new\n", "produce", topic)
	}
	wantText(t, s.cli("", "consume", "endless", "-s", "of-endless", "-n", "1"), "new\n")
	wantText(t, s.decoded("endless"), lines(0, 12)+"new\n")
	wantText(t, s.cli("", "consume", "stateless", "-s", "of-stateless", "-n", "14"), lines(0, 12)+"last of stateless\nnew\n")
}

func TestStandaloneWithoutItsLogNamesTheWayOut(t *testing.T) {
	s := startServer(t)
	s.cli("gone\n", "produce", "t")
	s.stop()
	testkit.Must(t, os.RemoveAll(filepath.Join(s.dir, "bookie")))
	run(t, command(t, s.args()...), "").wantRefusal(t, "is gone", "varve restore", "--accept-lost-log")

	plain := s.args
	s.args = func() []string { return append(plain(), "--accept-lost-log") }
	s.start()
	s.tryCLI("", "consume", "t", "--from", "earliest", "-e").wantRefusal(t, "was lost", "varve repair status")
	s.cli("", "repair", "accept-loss", "--all")
	s.cli("new\n", "produce", "t")
	wantText(t, s.decoded("t"), "new\n")
}
