package workload

import "github.com/apache/pulsar-client-go/pulsar"

// Mix is every kind of actor on one topic. Neighbours in the list are best put on different clients.
func Mix(topic Topic) []Actor {
	actors := []Actor{
		Producer{Name: topic.Name + "-single", Topic: topic, PerSecond: 50},
		Producer{Name: topic.Name + "-batched", Topic: topic, Batched: true},
		Consumer{Name: topic.Name + "-steady", Topic: topic, Subscription: "shared", Type: pulsar.Shared},
	}
	// Those that subscribe among faults take one partition each. The client's Subscribe to several
	// never returns if one partition fails while another, already subscribed, loses its connection.
	for _, name := range topic.Parts() {
		part := Topic{Name: name}
		actors = append(actors,
			Consumer{Name: name + "-restless", Topic: part, Subscription: "shared", Type: pulsar.Shared, ResubscribeAfter: 100},
			Consumer{Name: name + "-exclusive", Topic: part, Subscription: "exclusive", Type: pulsar.Exclusive, ResubscribeAfter: 1000},
			Tail{Name: name + "-tail", Topic: name},
		)
	}
	return actors
}
