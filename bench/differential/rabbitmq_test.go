//go:build rabbitmq

package differential

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/client/varvetest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

var rounds = flag.Uint64("rounds", 60, "how many seeds to run")

const queues, messages = 12, 200

// round is one exchange. Its last queue takes what no other does.
type round struct {
	name, kind string
	bindings   [queues][]queue.Binding
	messages   []client.Message
}

func generate(seed uint64) round {
	dice := rand.New(rand.NewPCG(seed, 0))
	pick := func(among ...string) string { return among[dice.IntN(len(among))] }
	dotted := func(words ...string) string {
		parts := make([]string, dice.IntN(5))
		for i := range parts {
			parts[i] = pick(words...)
		}
		return strings.Join(parts, ".")
	}
	r := round{name: fmt.Sprint("round", seed), kind: []string{amqp.ExchangeTopic, amqp.ExchangeHeaders, amqp.ExchangeTopic, amqp.ExchangeDirect}[seed%4]}
	names := []string{"a", "b", "A", "é=&%"}
	for q := range r.bindings {
		for range 1 + dice.IntN(2) {
			b := map[string]queue.Binding{amqp.ExchangeDirect: queue.Key(dotted("a", "", "*", "#")), amqp.ExchangeTopic: queue.Pattern(dotted("a", "b", "é", "", "*", "*", "#"))}[r.kind]
			if r.kind == amqp.ExchangeHeaders {
				b.Kind = queue.BindingKind(pick("all", "all", "any"))
				for _, i := range dice.Perm(len(names))[:1+dice.IntN(3)] {
					b.Conditions = append(b.Conditions, []queue.Condition{queue.Has(names[i]), queue.Is(names[i], ""), queue.Is(names[i], "1"), queue.Is(names[i], "2")}[dice.IntN(4)])
				}
			}
			r.bindings[q] = append(r.bindings[q], b)
		}
	}
	for i := range messages {
		m := client.Message{Payload: fmt.Append(nil, i), Key: dotted("a", "a", "b", "é", "A", "", "*", "#"), Properties: map[string]string{}}
		for range dice.IntN(5) {
			m.Properties[pick(names...)] = pick("", "1", "2", "3")
		}
		r.messages = append(r.messages, m)
	}
	return r
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (r round) byRabbitMQ(channel *amqp.Channel) (got [queues + 1][]string) {
	check(channel.ExchangeDeclare(r.name+"-rest", amqp.ExchangeFanout, false, false, false, false, nil))
	check(channel.ExchangeDeclare(r.name, r.kind, false, false, false, false, amqp.Table{"alternate-exchange": r.name + "-rest"}))
	nameOf := func(q int) string { return fmt.Sprint(r.name, "-", q) }
	for q := range got {
		must(channel.QueueDeclare(nameOf(q), false, false, false, false, nil))
	}
	check(channel.QueueBind(nameOf(queues), "", r.name+"-rest", false, nil))
	for q, bindings := range r.bindings {
		for _, b := range bindings {
			arguments := amqp.Table{}
			for _, c := range b.Conditions {
				if arguments["x-match"], arguments[c.Name] = string(b.Kind), c.Value; c.AnyValue {
					arguments[c.Name] = nil
				}
			}
			check(channel.QueueBind(nameOf(q), b.Key, r.name, false, arguments))
		}
	}
	var confirmations []*amqp.DeferredConfirmation
	for _, m := range r.messages {
		headers := amqp.Table{}
		for name, value := range m.Properties {
			headers[name] = value
		}
		confirmations = append(confirmations, must(channel.PublishWithDeferredConfirm(r.name, m.Key, false, false, amqp.Publishing{Headers: headers, Body: m.Payload})))
	}
	for _, c := range confirmations {
		c.Wait()
	}
	for q := range got {
		for {
			d, found, err := channel.Get(nameOf(q), true)
			if check(err); !found {
				break
			}
			got[q] = append(got[q], string(d.Body))
		}
	}
	return got
}

func (r round) byVarve(ctx context.Context, c *client.Client) (got [queues + 1][]string) {
	consumers := map[string]*client.Consumer{}
	for q := range got {
		settings := queue.Settings{Unmatched: q == queues}
		if q < queues {
			settings.Bind(r.bindings[q]...)
		}
		consumers[fmt.Sprint(q)] = must(c.Subscribe(ctx, r.name, fmt.Sprint(q), client.Queue(settings)))
	}
	producer := must(c.Producer(ctx, r.name, client.MixKeys(), client.Compress(client.Zstd)))
	for _, m := range r.messages {
		check(producer.PublishAsync(ctx, m, nil))
	}
	check(producer.Close(ctx))
	for _, s := range must(c.Admin().GetTopic(ctx, &varvev1.GetTopicRequest{Topic: r.name})).GetSubscriptions() {
		q := must(strconv.Atoi(s.GetName()))
		for range s.GetBacklog() {
			got[q] = append(got[q], string(must(consumers[s.GetName()].Receive(ctx)).Payload))
		}
		check(consumers[s.GetName()].Close(ctx))
	}
	return got
}

func TestQueuesGetWhatRabbitMQsDo(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	rabbit := peer.RabbitMQServer(must(filepath.Abs("../../.cache")))
	t.Log(must(rabbit.Install(ctx)))
	server := must(rabbit.Start(ctx, t.TempDir()))
	defer server.Kill()
	channel := must(must(peer.DialRabbitMQ(server)).Channel())
	check(channel.Confirm(false))
	c, matched, unmatched := varvetest.Start(t).Client(), 0, 0
	for seed := range *rounds {
		r := generate(seed)
		want, got := r.byRabbitMQ(channel), r.byVarve(ctx, c)
		for q := range want {
			for _, m := range r.messages {
				if wanted := slices.Contains(want[q], string(m.Payload)); wanted != slices.Contains(got[q], string(m.Payload)) {
					t.Fatalf("seed %d, queue %d of %q: RabbitMQ says %v of key %q with %v", seed, q, r.bindings, wanted, m.Key, m.Properties)
				}
			}
			if matched += len(want[q]); !slices.Equal(got[q], want[q]) {
				t.Fatalf("seed %d, queue %d got %v; want %v", seed, q, got[q], want[q])
			}
		}
		unmatched += len(want[queues])
	}
	if t.Logf("%d messages, %d deliveries, %d of them unmatched", *rounds*messages, matched, unmatched); unmatched == 0 || matched == unmatched {
		t.Error("the seeds must have both messages that match and ones that do not")
	}
}
