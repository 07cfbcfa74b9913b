"""Producing, subscriptions, readers, compaction and security."""

import re
import time
from datetime import timedelta
from typing import Any

import pulsar
from pulsar import CompressionType, ConsumerType, MessageId
from pulsar.schema import StringSchema

from scenario import (Scenario, acknowledge, ask, drain, eventually, expect, instant, large, numbered, receive, refused, same,
                      scenario, send, send_all, texts)

TYPES = [ConsumerType.Exclusive, ConsumerType.Failover, ConsumerType.Shared, ConsumerType.KeyShared]
COMPRESSIONS = [CompressionType.NONE, CompressionType.LZ4, CompressionType.ZLib, CompressionType.ZSTD, CompressionType.SNAPPY]


@scenario
def pattern(s: Scenario) -> None:
    """This client has no watcher, and polls."""
    s.admin("PUT", f"persistent/{s.namespace}/in-parts/partitions", 2)
    names = ["in-a", "in-parts-partition-0", "in-parts-partition-1"]
    for name in [*names, "out"]:
        send(s.producer(topic=s.named(name)), [name])
    consumer = s.consumer(ConsumerType.Shared, topic=re.compile(s.named("in-.*")), pattern_auto_discovery_period=1)
    same(names, sorted(texts(receive(consumer, 3))))
    same([], s.admin("GET", f"persistent/{s.namespace}/out/subscriptions"))


@scenario
def metadata_in_every_compression(s: Scenario) -> None:
    consumer = s.consumer()
    for compression in COMPRESSIONS:
        for batching in (False, True):
            producer = s.producer(compression_type=compression, batching_enabled=batching)
            producer.send(large(10_000).encode(), properties={"p": "é"}, partition_key="ключ", event_timestamp=42)
            [first] = expect(consumer, [large(10_000)])
            same(({"p": "é"}, "ключ", 42), (first.properties(), first.partition_key(), first.event_timestamp()))
    s.producer().send(b"")
    expect(consumer, [""])


@scenario
def exclusive(s: Scenario) -> None:
    first = s.consumer(receiver_queue_size=7)
    with refused(pulsar.ConsumerBusy):
        s.consumer()
    send(s.producer(), numbered(0, 100))
    first.acknowledge_cumulative(expect(first, numbered(0, 100))[59])
    s.await_backlog(40)
    first.redeliver_unacknowledged_messages()
    expect(first, numbered(60, 100))
    first.unsubscribe()
    same([], s.topic_admin("GET", "subscriptions"))


@scenario
def failover(s: Scenario) -> None:
    first, second = (s.consumer(ConsumerType.Failover, consumer_name=name) for name in "ab")
    send(s.producer(), numbered(0, 10))
    first.acknowledge_cumulative(expect(first, numbered(0, 10))[3])
    first.close()
    expect(second, numbered(4, 10))


@scenario
def shared(s: Scenario) -> None:
    leaver, stayer = (s.consumer(ConsumerType.Shared, receiver_queue_size=5) for _ in range(2))
    send(s.producer(), numbered(0, 60))
    done = receive(leaver, 10)[:5]
    acknowledge(leaver, done)
    leaver.close()
    rest = receive(stayer, 55)
    acknowledge(stayer, rest)
    same(numbered(0, 60), sorted(texts(done + rest), key=int))
    s.await_backlog(0)


@scenario
def key_shared(s: Scenario) -> None:
    deliveries: list[tuple[str, str, int]] = []

    def listen(consumer: pulsar.Consumer, message: pulsar.Message) -> None:
        deliveries.append((message.partition_key(), consumer.consumer_name(), int(message.data())))
        consumer.acknowledge(message)

    consumers = [s.consumer(ConsumerType.KeyShared, consumer_name=name, message_listener=listen) for name in "abc"]
    send(s.producer(batch=100, batching_type=pulsar.BatchingType.KeyBased), numbered(0, 600), key=lambda n: f"k{int(n) % 30}")
    eventually(600, lambda: len(deliveries))
    for k in range(30):
        of_key = [delivery for delivery in deliveries if delivery[0] == f"k{k}"]
        same([(f"k{k}", of_key[0][1], n) for n in range(k, 600, 30)], of_key)
    same(len(consumers), len({name for _, name, _ in deliveries}))
    s.await_backlog(0)


@scenario
def batch_index_acks(s: Scenario) -> None:
    send(s.producer(batch=150), numbered(0, 150))
    left = ["0", "63", "64", "127"]
    for kind in TYPES:
        consumer = s.consumer(kind, kind.name, batch_index_ack_enabled=True)
        acknowledge(consumer, [message for message in receive(consumer, 150) if message.data().decode() not in left])
        consumer.close()
        s.topic_admin("PUT", "unload")
        consumer = s.consumer(kind, kind.name, batch_index_ack_enabled=True)
        acknowledge(consumer, expect(consumer, left))
        consumer.close()
        s.await_backlog(0, kind.name)


@scenario
def chunks(s: Scenario) -> None:
    s.admin("POST", f"namespaces/{s.namespace}/deduplication", True)
    consumer = s.consumer(ConsumerType.Shared)
    value = large(11 << 20)
    with refused(pulsar.MessageTooBig):
        s.producer().send(value.encode())
    s.producer(chunking_enabled=True).send(value.encode())
    acknowledge(consumer, expect(consumer, [value]))
    s.await_backlog(0)
    same([value], texts(drain(s.reader())))


@scenario
def deduplication(s: Scenario) -> None:
    s.admin("POST", f"namespaces/{s.namespace}/deduplication", True)
    for last, ids in ((-1, range(0, 10)), (9, range(5, 15))):
        producer = s.producer(producer_name="p", send_timeout_millis=0)
        same(last, producer.last_sequence_id())
        for n in ids:
            producer.send(str(n).encode(), sequence_id=n)
        producer.close()
    same(numbered(0, 15), texts(drain(s.reader())))


@scenario
def deduplication_of_batches(s: Scenario) -> None:
    s.admin("POST", f"namespaces/{s.namespace}/deduplication", True)
    for start in (0, 10, 20):
        producer = s.producer(batch=5, producer_name="p", send_timeout_millis=0)
        same(start - 1, producer.last_sequence_id())
        send(producer, numbered(start, start + 10))
        producer.close()
    same(numbered(0, 30), texts(drain(s.reader())))


@scenario
def access_modes(s: Scenario) -> None:
    first = s.producer(access_mode=pulsar.ProducerAccessMode.Exclusive)
    with refused(pulsar.ProducerFenced):
        s.producer(access_mode=pulsar.ProducerAccessMode.Exclusive)
    first.send(b"first")
    s.producer(access_mode=pulsar.ProducerAccessMode.ExclusiveWithFencing).send(b"second")
    with refused(pulsar.ProducerFenced):
        first.send(b"fenced")
    same(["first", "second"], texts(drain(s.reader())))


@scenario
def refused_send(s: Scenario) -> None:
    """A send that a policy refuses must fail, and not be sent again for ever or hold up the next."""
    producer = s.producer(send_timeout_millis=20_000)
    s.topic_admin("POST", "maxMessageSize", 1000)
    try:
        producer.send(large(2000).encode())
    except pulsar.Timeout:
        raise AssertionError("the send timed out, with no refusal") from None
    except pulsar.PulsarException:
        producer.send(b"small")
    same(["small"], texts(drain(s.reader())))


@scenario
def termination(s: Scenario) -> None:
    consumer, producer = s.consumer(), s.producer()
    send(producer, numbered(0, 3))
    s.topic_admin("POST", "terminate")
    with refused(pulsar.TopicTerminated):
        s.producer()
    acknowledge(consumer, expect(consumer, numbered(0, 3)))
    s.await_backlog(0)
    same(True, consumer.is_connected())


@scenario
def dead_letters(s: Scenario) -> None:
    policy = pulsar.ConsumerDeadLetterPolicy(2, s.named("dead"), "audit")
    consumer = s.consumer(ConsumerType.Shared, dead_letter_policy=policy)
    send(s.producer(), ["poison"])
    for count in range(3):
        [message] = receive(consumer)
        same(count, message.redelivery_count())
        consumer.negative_acknowledge(message)
    s.await_backlog(0)
    expect(s.consumer(name="audit", topic=s.named("dead")), ["poison"])


@scenario
def delays(s: Scenario) -> None:
    consumer, producer = s.consumer(ConsumerType.Shared), s.producer()
    producer.send(b"never", deliver_after=timedelta(hours=1))
    due = int(time.time() * 1000) + 1000
    producer.send(b"later", deliver_at=due)
    expect(consumer, ["later"])
    same(True, time.time() * 1000 >= due)


@scenario
def partitions_over_http(s: Scenario) -> None:
    s.topic_admin("PUT", "partitions", 3)
    s.client = s.connect(s.admin_url)
    same([f"{s.topic}-partition-{n}" for n in range(3)], s.client.get_topic_partitions(s.topic))
    send(s.producer(), numbered(0, 30))
    got = receive(s.consumer(ConsumerType.Failover), 30)
    same((numbered(0, 30), 3), (sorted(texts(got), key=int), len({message.topic_name() for message in got})))
    same(numbered(0, 30), sorted(texts(drain(s.reader())), key=int))


@scenario
def start_positions(s: Scenario) -> None:
    same([], drain(s.reader()))
    for batch in (0, 10):
        s.topic = s.named(f"batch-{batch}")
        ids = send(s.producer(batch), numbered(0, 100))
        same(numbered(0, 100), texts(drain(s.reader())))
        same([], drain(s.reader(MessageId.latest)))
        for at in (0, 14, 39, 99):
            same(numbered(at + 1, 100), texts(drain(s.reader(ids[at]))))
            same(numbered(at, 100), texts(drain(s.reader(ids[at], start_message_id_inclusive=True))))


@scenario
def seek(s: Scenario) -> None:
    producer = s.producer()
    ids = send(producer, numbered(0, 50))
    middle = instant()
    send(producer, numbered(50, 60))
    for kind in TYPES:
        consumer = s.consumer(kind, kind.name, start_message_id_inclusive=True)
        expect(consumer, numbered(0, 60))
        for to, first in ((ids[25], 25), (MessageId.earliest, 0), (middle, 50)):
            consumer.seek(to)
            expect(consumer, numbered(first, 60))


@scenario
def reader_seeks(s: Scenario) -> None:
    producer = s.producer()
    ids = send(producer, numbered(0, 50))
    middle = instant()
    send(producer, numbered(50, 60))
    end = instant()
    for to, first in ((middle, 50), (ids[44], 45), (end, 60), (0, 0)):
        reader = s.reader()
        reader.seek(to)
        same(numbered(first, 60), texts(drain(reader)))


def put(producer: pulsar.Producer, *pairs: str) -> list[Any]:
    """Takes "key=value", or "key" to remove it."""
    return send_all(producer, [(key, value.encode()) for key, _, value in (pair.partition("=") for pair in pairs)])


def compacted(s: Scenario, start: Any = MessageId.earliest, **options: Any) -> list[str]:
    return [f"{m.partition_key()}={m.data().decode()}" for m in drain(s.reader(start, is_read_compacted=True, **options))]


def contents(table: pulsar.TableView) -> dict[str, str]:
    found: dict[str, str] = {}
    table.for_each(found.__setitem__)
    return found


def table_view(s: Scenario) -> pulsar.TableView:
    return s.client.create_table_view(s.topic, schema=StringSchema())


@scenario
def compaction(s: Scenario) -> None:
    producer = s.producer()
    seen = put(producer, "ghost=1", "a=1")[1]
    put(producer, "b=1", "ghost", "b=2", "c=1", "c")
    s.compact()
    same(["a=1", "b=2"], compacted(s))
    same(["ghost=", "b=2"], compacted(s, seen)[:2])
    same(7, len(drain(s.reader())))


@scenario
def compaction_of_compressed_batches(s: Scenario) -> None:
    for compression in COMPRESSIONS:
        s.topic = s.named(compression.name)
        # The last batch ends in members that go.
        put(s.producer(batch=4, compression_type=compression), "a=1", "b=1", "c=1", "d=1", "a=2", "e=1", "b", "e=2", "f=1", "g=1", "g", "d")
        s.compact()
        same(["c=1", "a=2", "e=2", "f=1"], compacted(s))
        same({"a": "2", "c": "1", "e": "2", "f": "1"}, contents(table_view(s)))


@scenario
def compaction_of_every_key(s: Scenario) -> None:
    for batch in (0, 4):
        s.topic = s.named(f"batch-{batch}")
        put(s.producer(batch), "a=1", "b=1", "a", "b")
        s.compact()
        same([], compacted(s))
        same({}, contents(table_view(s)))


@scenario
def small_queue_over_sparse_batches(s: Scenario) -> None:
    put(s.producer(batch=10), *(f"{n if n.endswith('3') else 'hot'}={n}" for n in numbered(0, 500)))
    s.compact()
    same([f"{n}={n}" for n in numbered(0, 500) if n.endswith("3")] + ["hot=499"], compacted(s, receiver_queue_size=4))


@scenario
def table_view_follows(s: Scenario) -> None:
    producer = s.producer(batch=5)
    put(producer, "a=1", "b=1", "c=1", "a=2", "b")
    table = table_view(s)
    same({"a": "2", "c": "1"}, contents(table))
    put(producer, "c", "d=1")
    eventually("1", lambda: table.get("d"))
    same({"a": "2", "d": "1"}, contents(table))


@scenario
def tls_with_tokens(s: Scenario) -> None:
    authority = s.secure()
    s.admin("POST", f"namespaces/{s.namespace}/permissions/app", ["produce", "consume"])
    s.admin("POST", f"namespaces/{s.namespace}/permissions/viewer", ["consume"])

    def become(credentials: pulsar.Authentication, url: str = s.url, timeout: int = 30) -> None:
        s.client = s.connect(url, authentication=credentials, tls_trust_certs_file_path=authority, operation_timeout_seconds=timeout)

    for url in (s.url, s.admin_url):
        become(pulsar.AuthenticationToken(ask("token", "app")[0]), url)
        send(s.producer(), [url])
    become(pulsar.AuthenticationTLS(*ask("certificate", "app")))
    send(s.producer(), ["signed"])
    become(pulsar.AuthenticationToken(ask("token", "viewer")[0]))
    expect(s.consumer(), [s.url, s.admin_url, "signed"])
    with refused(pulsar.AuthorizationError):
        s.producer()
    # This client does not read why a connection is refused, and tries again until its timeout.
    become(pulsar.AuthenticationToken("not.a.token"), timeout=1)
    with refused(pulsar.PulsarException):
        s.producer()


@scenario
def queue_with_dead_letters(s: Scenario) -> None:
    """This client has no subscription properties, so the admin API gives the settings."""
    s.topic_admin("PUT", "subscription/s")
    s.topic_admin("PUT", "subscription/s/queue", {"bindings": [{"kind": "pattern", "key": "eu.*"}]})
    consumer, producer = s.consumer(ConsumerType.Shared), s.producer(batch=4, compression_type=CompressionType.ZSTD)
    keys = ["eu.1", "us.2", "eu.3", "eu.4"]
    send(producer, keys, key=lambda value: value)
    acknowledge(consumer, expect(consumer, ["eu.1", "eu.3", "eu.4"]))
    s.await_backlog(0)
    consumer.close()

    s.topic_admin("PUT", "subscription/s/queue", {"maxDeliveries": 1, "deadLetter": s.named("dead")})
    consumer = s.consumer(ConsumerType.Shared)
    send(producer, keys, key=lambda value: value)
    first, poison, *rest = expect(consumer, keys)
    consumer.negative_acknowledge(poison)
    acknowledge(consumer, [first, *rest])
    s.await_backlog(0)
    expect(s.consumer(topic=s.named("dead")), ["us.2"])
