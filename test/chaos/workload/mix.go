package workload

import (
	"fmt"

	"github.com/apache/pulsar-client-go/pulsar"
)

// Mix is every kind of actor on one topic. Neighbours in the list are best put on different clients.
func Mix(topic Topic) []Actor {
	name := func(what string) string { return topic.Name + "-" + what }
	actors := []Actor{
		Producer{Name: name("single"), Topic: topic, PerSecond: 50},
		Producer{Name: name("batched"), Topic: topic, Batched: true},
		Consumer{Name: name("exclusive"), Topic: topic, Subscription: "exclusive", Type: pulsar.Exclusive, ResubscribeAfter: 1500},
		Consumer{Name: name("steady"), Topic: topic, Subscription: "shared", Type: pulsar.Shared},
		Consumer{Name: name("restless"), Topic: topic, Subscription: "shared", Type: pulsar.Shared, ResubscribeAfter: 100},
	}
	for i, part := range topic.Parts() {
		actors = append(actors, Tail{Name: name(fmt.Sprint("tail", i)), Topic: part})
	}
	return actors
}
