import static org.apache.pulsar.client.api.SubscriptionType.*;

import java.util.*;
import org.apache.pulsar.client.api.*;

class Queues extends Scenario {
    private void sendKeyed(String... keys) throws Exception {
        Producer<String> producer = batching(keys.length).compressionType(CompressionType.LZ4).create();
        sendAll(producer, Arrays.stream(keys).map(key -> producer.newMessage().key(key).value(key)).toList());
    }

    private ConsumerBuilder<String> queue(SubscriptionType type, boolean indexAcks, Map<String, String> settings) {
        return consumer(type).subscriptionProperties(settings).enableBatchIndexAcknowledgment(indexAcks).isAckReceiptEnabled(false);
    }

    public void bindings() throws Exception {
        sendKeyed("us.1", "eu.2", "us.3", "eu.4", "eu.5", "us.6");
        for (SubscriptionType type : SubscriptionType.values()) {
            for (boolean indexAcks : List.of(false, true)) {
                ConsumerBuilder<String> builder = queue(type, indexAcks, Map.of("varve.bind.pattern", "eu.*"));
                Consumer<String> consumer = builder.subscribe();
                consumer.acknowledge(expect(consumer, "eu.2", "eu.4", "eu.5").get(1));
                consumer.close();
                consumer = builder.subscribe();
                acknowledge(consumer, indexAcks ? expect(consumer, "eu.2", "eu.5") : expect(consumer, "eu.2", "eu.4", "eu.5"));
                awaitBacklog(0);
                consumer.unsubscribe();
            }
        }
    }

    public void deadLetters() throws Exception {
        sendKeyed("a", "poison", "c");
        for (SubscriptionType type : SubscriptionType.values()) {
            for (boolean indexAcks : List.of(false, true)) {
                String dead = topic("dead-" + type + indexAcks);
                Consumer<String> consumer = queue(type, indexAcks, Map.of("varve.max-deliveries", "2", "varve.dead-letter", dead)).subscribe();
                List<Message<String>> messages = expect(consumer, "a", "poison", "c");
                acknowledge(consumer, List.of(messages.get(0), messages.get(2)));
                consumer.negativeAcknowledge(messages.get(1));
                Message<String> again = expect(consumer, "poison").get(0);
                same(1, again.getRedeliveryCount());
                consumer.negativeAcknowledge(again);
                Message<String> letter = expect(consumerOfNoTopic(Shared).topic(dead).subscribe(), "poison").get(0);
                same("delivery-limit", letter.getProperty("varve.dead-letter.reason"));
                awaitBacklog(0);
                consumer.unsubscribe();
            }
        }
    }

    public void cumulativeAcksOfMessagesSentAlone() throws Exception {
        ConsumerBuilder<String> builder = queue(Exclusive, false, Map.of("varve.max-deliveries", "9"));
        Consumer<String> first = builder.subscribe();
        send(batching(3).create(), numbered(0, 9));
        first.acknowledgeCumulative(expect(first, numbered(0, 9)).get(3));
        first.close();
        Consumer<String> second = builder.subscribe();
        second.acknowledgeCumulative(expect(second, numbered(4, 9)).get(4));
        awaitBacklog(0);
    }
}
