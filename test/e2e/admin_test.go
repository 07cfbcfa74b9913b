package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestAdminManagesTopics(t *testing.T) {
	s := startServer(t)
	topics, client := s.stockAdmin().Topics(), s.client()
	namespace := *surely(utils.GetNamespaceName("public/default"))(t)
	for _, domain := range []string{"persistent", "non-persistent"} {
		prefix := domain + "://public/default/"
		plain, parted := adminName(prefix+"t"), adminName(prefix+"p")
		testkit.Must(t, errors.Join(topics.Create(plain, 0), topics.Create(parted, 1), topics.Update(parted, 2)))
		wantStatus(t, topics.Update(parted, 1), http.StatusUnprocessableEntity, "cannot have fewer")
		partitioned, others, err := topics.List(namespace)
		testkit.Must(t, err)
		wantSame(t, partitioned, []string{prefix + "p"})
		wantSame(t, others, []string{prefix + "p-partition-0", prefix + "p-partition-1", prefix + "t"})
		wantSame(t, surely(topics.Lookup(plain))(t).BrokerURL, s.url())
		s.wantExchanges([]exchange{{"GET", namespaceRoute + "/topics?mode=ALL", "", http.StatusOK, `"` + prefix + `t"`}})

		producers := []pulsar.Producer{client.Producer(unbatched(prefix + "t")), client.Producer(unbatched(prefix + "p-partition-1"))}
		pulsartest.Publish(t, producers[0], "a", "b")
		stats := surely(topics.GetStats(plain))(t)
		if stats.MsgCounterIn != 2 || len(stats.Publishers) != 1 || stats.Publishers[0].ProducerName != producers[0].Name() {
			t.Fatalf("the stats are %+v", stats)
		}
		wantStatus(t, topics.Delete(plain, false, true), http.StatusPreconditionFailed, "1 producers")
		wantStatus(t, topics.Delete(parted, false, false), http.StatusPreconditionFailed, "1 producers")
		for _, producer := range producers {
			producer.Close()
		}
		testkit.Must(t, errors.Join(topics.Unload(plain), topics.Unload(parted), topics.Delete(plain, false, true), topics.Delete(parted, true, false)))
		s.wantExchanges([]exchange{{"GET", namespaceRoute + "/topics?mode=ALL", "", http.StatusOK, "[]"}})
	}

	producer := client.Producer(unbatched("t"))
	last := adminID(pulsartest.Publish(t, producer, "new")[0])
	producer.Close()
	pulsartest.WantPayloads(t, client.ReadAll("t"), "new")
	wantSame(t, surely(topics.GetLastMessageID(adminName("t")))(t), last)
	wantSame(t, surely(topics.Terminate(adminName("t")))(t), last)
	internal := surely(topics.GetInternalStats(adminName("t")))(t)
	wantSame(t, fmt.Sprint(internal.State, " ", internal.NumberOfEntries, internal.Ledgers[0].LedgerID), fmt.Sprint("Terminated 1 ", last.LedgerID))
}

func TestAdminMovesSubscriptions(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "4")
	subscriptions, topic, client := s.stockAdmin().Subscriptions(), adminName("t"), s.client()
	testkit.Must(t, subscriptions.Create(topic, "s", utils.Latest))
	wantStatus(t, subscriptions.Create(topic, "s", utils.Latest), http.StatusConflict, "already")
	producer := client.Producer(unbatched("t"))
	ids := pulsartest.Publish(t, producer, testkit.Numbered(0, 6)...)
	middle := nextMillisecond(t).UnixMilli()
	ids = append(ids, pulsartest.Publish(t, producer, testkit.Numbered(6, 10)...)...)
	wantNext := func(moveErr error, next int) {
		t.Helper()
		testkit.Must(t, moveErr)
		wantSame(t, s.backlogAt("t/stats", "s").MsgBacklog, 10-next)
		peeked, err := subscriptions.PeekMessages(topic, "s", 1)
		if next == 10 {
			wantStatus(t, err, http.StatusNotFound, "0 entries")
			return
		}
		testkit.Must(t, err)
		wantSame(t, string(peeked[0].Payload), fmt.Sprint(next))
	}
	post := func(action string, n int, more string) error {
		body := fmt.Sprintf(`{"ledgerId":%d,"entryId":%d%s}`, ids[n].LedgerID(), ids[n].EntryID(), more)
		s.wantExchanges([]exchange{{"POST", topicsRoute + "t/subscription/s/" + action, body, http.StatusNoContent, ""}})
		return nil
	}
	wantNext(subscriptions.SkipMessages(topic, "s", 0), 0)
	wantNext(subscriptions.SkipMessages(topic, "s", 5), 5)
	wantNext(subscriptions.ResetCursorToMessageID(topic, "s", adminID(ids[2])), 2)
	wantNext(post("resetcursor", 3, `,"excluded":true`), 4)
	wantNext(subscriptions.ExpireMessages(topic, "s", 1<<63-1), 4)
	wantNext(post("expireMessages", 7, ""), 8)
	wantNext(subscriptions.ResetCursorToTimestamp(topic, "s", middle), 6)
	wantNext(subscriptions.ExpireAllMessages(topic, 0), 10)
	wantNext(subscriptions.ResetCursorToTimestamp(topic, "s", 0), 0)
	wantNext(subscriptions.SkipMessages(topic, "s", 1<<63-1), 10)
	wantNext(subscriptions.ResetCursorToMessageID(topic, "s", utils.Earliest), 0)
	wantNext(subscriptions.ClearBacklog(topic, "s"), 10)
	wantNext(subscriptions.ResetCursorToMessageID(topic, "s", adminID(ids[7])), 7)
	wantSame(t, surely(s.stockAdmin().Topics().GetMessageID(topic, middle))(t), adminID(ids[6]))
	wantSame(t, s.backlogAt("t/stats", "s").StalledReason, "it has no consumer")

	consumer := client.Consumer(receipted(pulsar.Shared))
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 3)[2]))
	wantSame(t, s.backlogAt("t/stats", "s"), backlogStats{2, 2, "all of its backlog has been sent, and is waiting to be acknowledged"})
	if stats := surely(s.stockAdmin().Topics().GetStats(topic))(t).Subscriptions["s"]; stats.SubType != "Shared" || stats.Consumers[0].LastConsumedFlowTimestamp < middle {
		t.Fatalf("the stats are %+v", stats)
	}
	cursor := surely(s.stockAdmin().Topics().GetInternalStats(topic))(t).Cursors["s"]
	wantSame(t, cursor.IndividuallyDeletedMessages, fmt.Sprintf("[(%[1]d:0..%[1]d:1]]", ids[9].LedgerID()))
	wantStatus(t, subscriptions.Delete(topic, "s"), http.StatusPreconditionFailed, "1 consumers")
	consumer.Close()
	testkit.Must(t, subscriptions.Delete(topic, "s"))
	wantSame(t, surely(subscriptions.List(topic))(t), []string{})
}

func TestAdminGivesMessagesAsTheyWereSent(t *testing.T) {
	const awkward = "é😀\r\nX-Extra: 1\x00\x7f"
	s := startServer(t)
	subscriptions, client := s.stockAdmin().Subscriptions(), s.client()
	options := inBatchesOf(3, "t")
	options.CompressionType = pulsar.ZSTD
	id := pulsartest.Publish(t, client.Producer(options), "a", "b", "c")[0]
	batch := surely(subscriptions.GetMessagesByID(adminName("t"), id.LedgerID(), id.EntryID()))(t)
	if len(batch) != 3 || string(batch[2].Payload) != "c" {
		t.Fatalf("the batch is %v", batch)
	}

	id = surely(client.Producer(unbatched("t")).Send(t.Context(), &pulsar.ProducerMessage{
		Payload: []byte("<html>"), Key: awkward, Properties: map[string]string{awkward: awkward}, EventTime: time.UnixMilli(1500),
	}))(

		t)

	message := surely(subscriptions.GetMessagesByID(adminName("t"), id.LedgerID(), id.EntryID()))(t)[0]
	wantSame(t, []string{string(message.Payload), message.Properties[awkward]}, []string{"<html>", awkward})

	response, err := http.Get(fmt.Sprintf("http://%s%st/ledger/%d/entry/%d", s.http, topicsRoute, id.LedgerID(), id.EntryID()))
	testkit.Must(t, err)
	testkit.Must(t, response.Body.Close())
	for name, want := range map[string]string{
		"X-Extra": "", "Content-Type": "application/octet-stream", "X-Pulsar-partition-key-b64-encoded": "true", "X-Pulsar-event-time": "1970-01-01T00:00:01.500Z",
	} {
		wantSame(t, response.Header.Get(name), want)
	}
	wantParts(t, s.cli("", "topic", "get", "t", fmt.Sprint(id.LedgerID(), ":", id.EntryID())), fmt.Sprintf("key %[1]q  %[1]q=%[1]q\n  <html>\n", awkward))
}

func TestStatsGiveTheTimesOfCreationAndOfTheLastPublish(t *testing.T) {
	s, before := startServer(t), time.Now().UnixMilli()
	testkit.Must(t, s.stockAdmin().Topics().Create(adminName("t"), 0))
	fresh := surely(s.stockAdmin().Topics().GetStats(adminName("t")))(t)
	sendIDs(t, s.client(), unbatched("t"), 0, 1)
	after := time.Now().UnixMilli()
	s.killAndRestart()
	used := surely(s.stockAdmin().Topics().GetStats(adminName("t")))(t)
	wantSame(t, []int64{fresh.LastPublishTimestamp, used.TopicCreationTimeStamp}, []int64{0, fresh.TopicCreationTimeStamp})
	if times := []int64{before, used.TopicCreationTimeStamp, used.LastPublishTimestamp, after}; !slices.IsSorted(times) {
		t.Fatalf("%v are not in order", times)
	}
}

func TestPeekAtAMissingSubscriptionCreatesNothing(t *testing.T) {
	s := startServer(t)
	sendIDs(t, s.client(), unbatched("t"), 0, 3)
	subscriptions := s.stockAdmin().Subscriptions()
	wantSame(t, len(surely(subscriptions.PeekMessages(adminName("t"), "none", 3))(t)), 3)
	wantSame(t, surely(subscriptions.List(adminName("t")))(t), []string{})
}

func TestAdminRefusesBadInput(t *testing.T) {
	s := startServer(t)
	const (
		plain, parted = topicsRoute + "t", topicsRoute + "p"
		sub           = plain + "/subscription/s"
		volatile      = "/admin/v2/non-persistent/public/default/v"
		id            = `{"ledgerId":1,"entryId":0}`
	)
	s.wantExchanges([]exchange{
		{"GET", plain + "/stats", "", 404, "does not exist"},
		{"DELETE", plain, "", 404, "does not exist"},
		{"PUT", plain, "{", 406, "JSON"},
		{"PUT", plain, `{"a":1}`, 406, "object of strings"},
		{"PUT", plain, strings.Repeat(" ", 64<<10+1), 413, "at most 65536 bytes"},
		{"PUT", sub, `{"properties":{"a":"b"}}`, 204, ""},
		{"GET", sub + "/properties", "", 200, `{"a":"b"}`},
		{"PUT", sub + "/properties", `{"a":1}`, 406, "object of strings"},
		{"PUT", sub + "/properties", `{}`, 204, ""},
		{"GET", sub + "/properties", "", 200, `{}`},
		{"PUT", sub + "2", `{"ledgerId":1}`, 406, "entryId"},
		{"PUT", sub + "%08", "", 412, "control character"},
		{"PUT", sub + "%FF", "", 412, "UTF-8"},
		{"PUT", plain + "/subscription/%252E%252E", "", 412, "part of a path"},
		{"PUT", sub + strings.Repeat("s", 512), "", 412, "the limit is 512"},
		{"POST", sub + "2/skip_all", "", 404, "no subscription"},
		{"POST", sub + "/skip/-1", "", 406, "count"},
		{"POST", sub + "/skip/9223372036854775808", "", 406, "count"},
		{"POST", sub + "/expireMessages/-1", "", 406, "seconds"},
		{"POST", sub + "/expireMessages/1.5", "", 406, "seconds"},
		{"POST", sub + "/expireMessages", "null", 406, "ledgerId"},
		{"POST", sub + "/resetcursor", "", 406, "ledgerId"},
		{"POST", sub + "/resetcursor", `{"ledgerId":1e99,"entryId":0}`, 406, "ledgerId"},
		{"POST", sub + "/resetcursor", `{"ledgerId":-9,"entryId":-9223372036854775808}`, 204, ""},
		{"POST", sub + "/resetcursor/9223372036854775807", "", 204, ""},
		{"POST", sub + "/resetcursor/-62135596800000", "", 406, "timestamp"},
		{"GET", sub + "/position/0", "", 406, "position"},
		{"GET", sub + "/position/9223372036854775807", "", 404, "0 entries"},
		{"GET", plain + "/ledger/-1/entry/-1", "", 404, "no entry"},
		{"GET", plain + "/ledger/x/entry/0", "", 406, "ledger"},
		{"GET", plain + "/lastMessageId", "", 200, `{"ledgerId":-1,"entryId":-1,"partitionIndex":-1}`},
		{"GET", plain + "/messageid/0", "", 200, `"ledgerId":-1`},
		{"GET", plain + "/partitioned-stats", "", 404, "not a partitioned topic"},
		{"POST", plain + "/partitions", "2", 409, "not a partitioned topic"},
		{"DELETE", plain + "/partitions", "", 409, "not a partitioned topic"},
		{"POST", plain + "/terminate/partitions", "", 405, "not a partitioned topic"},

		{"PUT", parted + "/partitions", "2", 204, ""},
		{"POST", parted + "/partitions", "-1", 406, "from 1 to 10000"},
		{"POST", parted + "/partitions", "10001", 422, "at most 10000"},
		{"DELETE", parted, "", 409, "has 2 partitions"},
		{"GET", parted + "/stats", "", 404, "has 2 partitions"},
		{"GET", parted + "-partition-2/stats", "", 404, "there is no"},
		{"PUT", parted + "-partition-2/subscription/s", "", 404, "there is no"},
		{"POST", parted + "/terminate", "", 405, "has 2 partitions"},
		{"POST", parted + "/subscription/s/skip/1", "", 405, "has 2 partitions"},
		{"POST", parted + "/subscription/s/resetcursor", id, 405, "has 2 partitions"},
		{"POST", parted + "-partition-0/subscription/s/resetcursor", `{"ledgerId":1,"entryId":0,"partitionIndex":1}`, 412, "of partition 1"},
		{"DELETE", parted + "/subscription/s", "", 404, "no subscription"},

		{"PUT", volatile, "", 204, ""},
		{"GET", volatile + "/internalStats", "", 200, `"ledgers":[]`},
		{"POST", volatile + "/terminate", "", 405, "stores nothing"},
		{"GET", volatile + "/ledger/1/entry/0", "", 405, "stores nothing"},

		{"GET", namespaceRoute + "/topics?mode=SOME", "", 406, "SOME"},
		{"GET", "/admin/v2/namespaces/public/none", "", 404, "does not exist"},
		{"GET", "/admin/v2/persistent/public/a%2Fb", "", 412, "namespace"},
		{"POST", namespaceRoute + "/messageTTL", "", 412, "ttl"},
		{"POST", namespaceRoute + "/messageTTL", "-1", 412, "negative"},
		{"POST", namespaceRoute + "/subscriptionExpirationTime", "-1", 412, `time","detail":"subscription-expiry: -1 is negative"`},
		{"POST", namespaceRoute + "/retention", `{"retentionTimeInMinutes":1}`, 412, "both"},
		{"POST", plain + "/messageTTL", "5", 412, "query parameter"},
		{"POST", plain + "/messageTTL?messageTTL=99999999999", "", 412, "ttl"},
		{"POST", plain + "/messageTTL?messageTTL=5&isGlobal=true", "", 501, "global"},
		{"POST", topicsRoute + "none/messageTTL?messageTTL=5", "", 404, "does not exist"},
		{"PUT", "/varve/policies/namespaces/public/default/ttl", "", 412, "ttl"},
		{"PUT", "/varve/policies/namespaces/public/default/none", "1", 404, "no policy"},
	})
}

func TestAdminSetsPolicies(t *testing.T) {
	s := startServer(t, "--ttl", "1h")
	topics, namespaces, topic := s.stockAdmin().Topics(), s.stockAdmin().Namespaces(), adminName("p")
	testkit.Must(t, topics.Create(topic, 2))
	ofNamespace, ofTopic := utils.NewRetentionPolicies(60, -1), utils.NewRetentionPolicies(-1, 5)
	testkit.Must(t, namespaces.SetRetention("public/default", ofNamespace))
	wantSame(t, surely(topics.GetRetention(topic, false))(t), nil)
	wantSame(t, surely(topics.GetRetention(topic, true))(t), &ofNamespace)
	testkit.Must(t, errors.Join(topics.SetRetention(topic, ofTopic), topics.SetMessageTTL(topic, 90), namespaces.SetDeduplicationStatus("public/default", true)))

	s.killAndRestart()
	topics, namespaces = s.stockAdmin().Topics(), s.stockAdmin().Namespaces()
	wantSame(t, surely(topics.GetRetention(adminName("p-partition-1"), true))(t), &ofTopic)
	wantSame(t, surely(topics.GetMessageTTL(topic))(t), 90)
	wantSame(t, surely(topics.GetPartitionedStats(topic, false))(t).DeDuplicationStatus, "Enabled")
	all := surely(namespaces.GetPolicies("public/default"))(t)
	wantSame(t, []any{all.RetentionPolicies, all.DeduplicationEnabled, all.MessageTTLInSeconds}, []any{&ofNamespace, new(true), (*int)(nil)})
	testkit.Must(t, topics.RemoveMessageTTL(topic))
	s.wantExchanges([]exchange{{"GET", topicsRoute + "p/messageTTL?applied=true", "", 200, "3600"}})

	for _, p := range policy.Table {
		for _, at := range [][2]string{{topicsRoute + "p/", p.Pulsar.Topic}, {namespaceRoute + "/", p.Pulsar.Namespace}} {
			if at[1] == "" || p.Pulsar.QuotaType != "" || p.Name == "anti-affinity" {
				continue
			}
			path, ofTopic := at[0]+at[1], at[0] != namespaceRoute+"/"
			_, value := s.request("GET", path+"?applied=true", "")
			set, unset := path, exchange{"GET", path, "", 204, ""}
			if p.Pulsar.TopicParameter != "" {
				set += "?" + p.Pulsar.TopicParameter + "=" + value
			}
			if p.Pulsar.Applied && !ofTopic || p.Pulsar.TopicApplied {
				unset.status = 200
			}
			remove := path
			if p.Pulsar.Remove != "" && !ofTopic {
				remove = at[0] + p.Pulsar.Remove
			}
			s.wantExchanges([]exchange{{"POST", set, value, 204, ""}, {"GET", path, "", 200, value}, {"DELETE", remove, "", 204, ""}, unset})
		}
	}
}

func TestAdminRoutes(t *testing.T) {
	s := startServer(t)
	const base = "/admin/v2/persistent/public/default/"
	for _, step := range []struct {
		method, path, body string
		status             int
		reply              string
	}{
		{"GET", base + "p/partitions", "", http.StatusNotFound, "does not exist"},
		{"GET", base + "p/partitions?checkAllowAutoCreation=true", "", http.StatusOK, `{"partitions":0}`},
		{"PUT", base + "p/partitions", "0", http.StatusNotAcceptable, "from 1 to 10000"},
		{"PUT", base + "p/partitions", "three", http.StatusNotAcceptable, "three"},
		{"PUT", base + "p/partitions", "10001", http.StatusNotAcceptable, "at most 10000"},
		{"PUT", base + "p/partitions", "3\n", http.StatusNoContent, ""},
		{"PUT", base + "p/partitions", "5", http.StatusConflict, "with 3 partitions"},
		{"PUT", base + "p", "", http.StatusConflict, "with 3 partitions"},
		{"PUT", base + "p-partition-1", "", http.StatusConflict, "already exists"},
		{"GET", base + "p/partitions", "", http.StatusOK, `{"partitions":3}`},
		{"PUT", base + "a%20b%25", "", http.StatusNoContent, ""},
		{"PUT", base + "a%20b%25/partitions", "2", http.StatusConflict, "a b% already exists, without partitions"},
		{"PUT", base + "a%2Fb", "", http.StatusPreconditionFailed, "path"},
		{"PUT", base + "q-partition-0/partitions", "2", http.StatusPreconditionFailed, "named like a partition"},
		{"PUT", "/admin/v2/persistent/no/such/t/partitions", "2", http.StatusNotFound, "tenant no does not exist"},
		{"GET", "/admin/v2/tenant", "", http.StatusNotFound, "no route"},
		{"GET", "/debug/pprof/", "", http.StatusNotFound, "no route"},
		{"GET", "/lookup/v2/topic/persistent/public/default/t", "", http.StatusOK, `"brokerUrl":"` + s.url()},
		{"GET", "/healthz", "", http.StatusOK, "ok"},
		{"GET", "/readyz", "", http.StatusOK, "ok"},
	} {
		if status, reply := s.request(step.method, step.path, step.body); status != step.status || !strings.Contains(reply, step.reply) {
			t.Errorf("%s %s %s gives %d %s; want %d %s", step.method, step.path, step.body, status, reply, step.status, step.reply)
		}
	}
}
