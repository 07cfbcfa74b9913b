package export

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// script is a topic whose readings a test sets. The real one is behind the tests of test/e2e.
type script struct {
	topic.Reading
	// stuck keeps a request for a reading, and hung one for a date.
	stuck, hung bool
	waiting     func(*topic.Reading)
	dueMillis   int64
	dated       int
}

func (s *script) Name() names.Topic { return s.Reading.Name }

func (s *script) Read(done func(*topic.Reading)) bool {
	if s.waiting != nil {
		return false
	} else if s.stuck {
		s.waiting = done
		return true
	}
	reading := s.Reading
	reading.Subscriptions, reading.Links = slices.Clone(s.Subscriptions), slices.Clone(s.Links)
	done(&reading)
	return true
}

func (s *script) Date(_ entry.Number, done func(int64)) {
	if s.dated++; !s.hung {
		done(s.dueMillis)
	}
}

func (s *script) subscribe(name string, backlog int64) *topic.SubscriptionReading {
	sub := topic.SubscriptionReading{Name: name, Out: topic.Amount{Since: time.Now()}}
	if backlog > 0 {
		sub.Lag, sub.Reason = topic.Lag{Entries: backlog, Millis: time.Now().UnixMilli()}, "no-consumer"
	}
	s.Subscriptions = append(s.Subscriptions, sub)
	return &s.Subscriptions[len(s.Subscriptions)-1]
}

type broker struct {
	testing.TB
	*Exporter
	topics []*script
}

func newBroker(t testing.TB, maxSeries int) *broker {
	b := &broker{TB: t}
	b.Exporter = New(t.Context(), Config{Cluster: "c", MaxSeries: maxSeries, Copies: 3, Unloaded: Unloaded{Leads: func() bool { return false }}, Each: func(visit func(Topic)) {
		for _, s := range b.topics {
			visit(s)
		}
		slices.Reverse(b.topics) // The real order is a map's.
	}})
	return b
}

func inBubble(t *testing.T, maxSeries int, test func(*broker)) {
	synctest.Test(t, func(t *testing.T) { test(newBroker(t, maxSeries)) })
}

func (b *broker) load(namespace, local string) *script {
	loaded := topic.Amount{Since: time.Now()}
	s := &script{Reading: topic.Reading{Name: names.Topic{Tenant: "t", Namespace: namespace, Local: local}, In: loaded, Out: loaded}}
	b.topics = append(b.topics, s)
	return s
}

// scraped is keyed like `name{namespace=t/ns topic=x}`, with a topic's short name.
type scraped map[string]float64

func (b *broker) scrapeAfter(wait time.Duration) scraped {
	time.Sleep(wait)
	families, _ := b.Gather()
	page := scraped{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var labels []string
			for _, label := range m.GetLabel()[1:] {
				value := label.GetValue()
				if label.GetName() == "topic" {
					value = value[strings.LastIndex(value, "/")+1:]
				}
				labels = append(labels, label.GetName()+"="+value)
			}
			key := family.GetName() + "{" + strings.Join(labels, " ") + "}"
			if _, twice := page[key]; twice || !utf8.ValidString(key) {
				b.Fatalf("%q is there twice, or is not UTF-8", key)
			}
			page[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return page
}

func (p scraped) matching(parts ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(key string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(key, part) })
	})
}

func (p scraped) sum(name string, parts ...string) (sum float64) {
	for _, key := range p.matching(append(parts, name+"{")...) {
		sum += p[key]
	}
	return sum
}

func (b *broker) want(page scraped, want scraped) {
	b.Helper()
	for key, value := range want {
		if got, found := page[key]; !found || got != value {
			b.Errorf("%s is %v (present: %v); want %v", key, got, found, value)
		}
	}
}

// roomFor is a limit that fits so many topics with one subscription each, and nothing more.
func roomFor(topics int) int {
	room := topics * (len(topicFamilies) + subscriptionCost)
	return room + room/unloadedShare + 1
}

func TestPastTheLimitTotalsHoldAndWhatMattersIsNamed(t *testing.T) {
	inBubble(t, roomFor(3), func(b *broker) {
		for i := range 40 {
			s := b.load(fmt.Sprint("ns", i%2), fmt.Sprint("quiet", i))
			s.Producers, s.BookieBytes = 1, 10
			s.subscribe("s", 0)
		}
		b.load("ns0", "behind").subscribe("s", 5000)
		busy, crowded := b.load("ns1", "busy"), b.load("ns1", "crowded")
		busy.In.Messages = 45_000
		busy.subscribe("s", 1)
		for i := range 1000 {
			crowded.subscribe(fmt.Sprint("idle", i), 0)
		}
		crowded.subscribe("stuck", 700)

		page := b.scrapeAfter(15 * time.Second)
		b.want(page, scraped{
			"pulsar_subscription_back_log{namespace=t/ns0 subscription=s topic=behind}": 5000, "pulsar_rate_in{namespace=t/ns1 topic=busy}": 3000,
			"varve_subscription_waiting{namespace=t/ns1 reason=no-consumer subscription=stuck topic=crowded}": 1,
			"pulsar_subscriptions_count{namespace=t/ns1 topic=crowded}":                                       1001,
			"pulsar_producers_count{namespace=t/ns0}":                                                         20, "pulsar_storage_size{namespace=t/ns1}": 600, "pulsar_topics_count{namespace=t/ns1}": 22,
			"varve_metrics_left_out{kind=topics}": 40, "varve_metrics_left_out{kind=subscriptions}": 1040,
		})
		if named := len(page.matching("topic=")); named > roomFor(3) || page.sum("pulsar_subscription_back_log") != 5701 {
			t.Errorf("%d series name a topic, and the backlogs add up to %v", named, page.sum("pulsar_subscription_back_log"))
		}
	})
}

func TestWithNoRoomNoTopicIsNamedAndNamespacesAreBoundedToo(t *testing.T) {
	inBubble(t, 0, func(b *broker) {
		for i := range maxNamespaces + 20 {
			b.load(fmt.Sprint("ns", i), "x").subscribe("s", 2)
		}
		b.load("heavy", "x").subscribe("s", 1000)
		page := b.scrapeAfter(time.Minute)
		b.want(page, scraped{"pulsar_topics_count{}": 21, "pulsar_msg_backlog{}": 42, "pulsar_msg_backlog{namespace=t/heavy}": 1000, "varve_subscription_backlog_age_seconds{}": 60})
		if named := page.matching("topic="); len(named) > 0 || len(page.matching("pulsar_topics_count")) != maxNamespaces+1 {
			t.Errorf("%d namespaces have totals, and these name a topic: %v", len(page.matching("pulsar_topics_count")), named)
		}
	})
}

func TestTheChoiceDoesNotFlapAndCountersNeverFall(t *testing.T) {
	inBubble(t, roomFor(1), func(b *broker) {
		one, other := b.load("ns", "one"), b.load("ns", "other")
		before, sent, counted := scraped{}, 0.0, 0.0
		round := func(toOne, toOther int64) (named []string) {
			one.In.Messages, other.In.Messages, sent = one.In.Messages+toOne, other.In.Messages+toOther, sent+float64(toOne+toOther)
			page := b.scrapeAfter(15 * time.Second)
			for _, key := range page.matching("pulsar_in_messages_total") {
				if counted += page[key] - before[key]; page[key] < before[key] {
					t.Fatalf("%s fell from %v to %v", key, before[key], page[key])
				}
			}
			if before = page; counted != sent {
				t.Fatalf("the counters have risen by %v for %v messages", counted, sent)
			}
			return page.matching("pulsar_rate_in{", "topic=")
		}
		first := round(1000, 900)
		for range 20 {
			if !slices.Equal(round(0, 1500), first) || !slices.Equal(round(1000, 0), first) {
				t.Fatal("two topics of about the same weight take turns")
			}
		}
		if named := round(1000, 2500); len(named) != 1 || !strings.Contains(named[0], "other") {
			t.Fatalf("with more than twice the traffic in the other, this is named: %v", named)
		}
		rounds := 1
		for ; !slices.Equal(round(1000, 0), first); rounds++ {
			if rounds > 100 {
				t.Fatal("a topic that has gone quiet keeps its place")
			}
		}
	})
}

func TestRatesAreOverWholeWindowsHoweverManyScrape(t *testing.T) {
	inBubble(t, 1000, func(b *broker) {
		s := b.load("ns", "x")
		sub := s.subscribe("s", 0)
		s.Writes = &topic.Writes{}
		s.In.Messages, s.Out.Messages, sub.Out.Messages, s.Writes.ByLatency[2], s.Writes.BySize[8] = 300, 150, 120, 30, 30
		want := scraped{
			"pulsar_rate_in{namespace=t/ns topic=x}": 20, "pulsar_subscription_msg_rate_out{namespace=t/ns subscription=s topic=x}": 8,
			"pulsar_storage_write_latency_le_5{namespace=t/ns topic=x}": 120, "pulsar_storage_write_latency_le_10{namespace=t/ns topic=x}": 0,
			"pulsar_entry_size_overflow{namespace=t/ns topic=x}": 120, "pulsar_entry_size_le_overflow{namespace=t/ns topic=x}": 120,
			"pulsar_storage_write_rate{namespace=t/ns topic=x}": 2, "pulsar_storage_write_latency_count{namespace=t/ns topic=x}": 120,
			"pulsar_out_messages_total{namespace=t/ns subscription=s topic=x}": 120, "pulsar_out_messages_total{namespace=t/ns topic=x}": 30,
		}
		b.want(b.scrapeAfter(15*time.Second), want)
		b.want(b.scrapeAfter(2*time.Second), want)

		// Its consumer has come back, so the subscription counts from zero.
		s.Out.Messages, sub.Out = 450, topic.Amount{Since: time.Now(), Messages: 300}
		b.want(b.scrapeAfter(13*time.Second), scraped{
			"pulsar_rate_in{namespace=t/ns topic=x}": 0, "pulsar_rate_out{namespace=t/ns topic=x}": 20,
			"pulsar_out_messages_total{namespace=t/ns subscription=s topic=x}": 420, "pulsar_out_messages_total{namespace=t/ns topic=x}": 30,
		})
		b.topics = nil
		if b.scrapeAfter(time.Second); len(b.sheet.meters.all)+len(b.sheet.rows)+len(b.sheet.named.chosen) > 0 {
			t.Error("something is kept of a topic that has been unloaded")
		}
	})
}

func TestAStuckTopicDelaysOneScrapeAndKeepsItsPlace(t *testing.T) {
	inBubble(t, roomFor(2), func(b *broker) {
		stuck := b.load("ns", "stuck")
		stuck.subscribe("s", 100)
		b.load("ns", "well").subscribe("s", 200)
		b.load("ns", "rival").subscribe("s", 90)
		named := b.scrapeAfter(0).matching("topic=")

		stuck.stuck = true
		for _, wait := range []time.Duration{readWithin, 0} {
			began := time.Now()
			page := b.scrapeAfter(reuseFor)
			b.want(page, scraped{"varve_metrics_unanswered_topics{}": 1, "pulsar_topics_count{namespace=t/ns}": 3, "pulsar_msg_backlog{namespace=t/ns topic=well}": 200})
			if took := time.Since(began) - reuseFor; took != wait || len(page.matching("stuck"))+len(page.matching("rival")) > 0 {
				t.Fatalf("the scrape took %v, and has %v", took, page.matching("pulsar_msg_backlog"))
			}
		}
		stuck.waiting(nil)
		stuck.stuck, stuck.waiting = false, nil
		if again := b.scrapeAfter(reuseFor).matching("topic="); !slices.Equal(again, named) {
			t.Fatalf("once it answers again, these are named: %v", again)
		}
	})
}

func TestCountersGoOnAfterATopicHasMissedAScrape(t *testing.T) {
	for room, series := range map[int]string{1000: "pulsar_in_messages_total{namespace=t/ns topic=x}", 0: "pulsar_in_messages_total{namespace=t/ns}"} {
		inBubble(t, room, func(b *broker) {
			s := b.load("ns", "x")
			s.In.Messages = 100
			b.want(b.scrapeAfter(0), scraped{series: 100})
			s.stuck = true
			if shown := b.scrapeAfter(reuseFor).matching("pulsar_in_messages_total"); len(shown) > 0 {
				b.Errorf("with no answer, it shows %v", shown)
			}
			s.stuck, s.waiting, s.In.Messages = false, nil, 250
			b.want(b.scrapeAfter(reuseFor), scraped{series: 250})
		})
	}
}

func TestABacklogIsDatedOnceAndReadsThatHangAreBounded(t *testing.T) {
	inBubble(t, 10_000, func(b *broker) {
		s := b.load("ns", "x")
		sub := s.subscribe("s", 1)
		s.Links = []topic.LinkReading{{Cluster: "west", Lag: sub.Lag}}
		s.dueMillis = time.Now().Add(-time.Hour).UnixMilli()
		const age = "varve_subscription_backlog_age_seconds{namespace=t/ns subscription=s topic=x}"
		b.want(b.scrapeAfter(0), scraped{age: 3600, "pulsar_replication_delay_in_seconds{namespace=t/ns remote_cluster=west topic=x}": 3600})
		if b.want(b.scrapeAfter(time.Minute), scraped{age: 3660, "pulsar_storage_backlog_age_seconds{namespace=t/ns topic=x}": 3660}); s.dated != 2 {
			t.Fatalf("two backlogs that stand still took %d reads", s.dated)
		}

		s.hung, s.dated, sub.First = true, 0, 1
		for i := range 100 {
			s.subscribe(fmt.Sprint(i), 1)
		}
		began := time.Now()
		b.want(b.scrapeAfter(time.Minute), scraped{age: 120})
		if b.scrapeAfter(time.Minute); s.dated != parallelDates || time.Since(began) != 2*(time.Minute+dateWithin) {
			t.Fatalf("two scrapes left %d reads hanging, and took until %v", s.dated, time.Since(began))
		}
	})
}

func TestNamesThatAreNotUTF8StayApart(t *testing.T) {
	inBubble(t, 1000, func(b *broker) {
		s := b.load("ns", "x")
		s.subscribe("a\xff", 1)
		s.subscribe("a\xfe", 2)
		b.want(b.scrapeAfter(0), scraped{`pulsar_subscription_back_log{namespace=t/ns subscription="a\xfe" topic=x}`: 2})
	})
}

// An operation is one survey and one page, without the topics' own part.
func BenchmarkScrapeOf100kTopics(b *testing.B) {
	e := newBroker(b, 50_000)
	for i := range 100_000 {
		s := e.load(fmt.Sprint("ns", i%10), fmt.Sprint("topic-", i))
		s.In.Messages, s.Writes = 1, &topic.Writes{}
		s.subscribe("s", int64(i%2))
	}
	b.ReportAllocs()
	for b.Loop() {
		e.surveyed = time.Time{}
		_, _ = e.Gather()
	}
}
