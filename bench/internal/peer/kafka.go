package peer

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/child"
	"github.com/varve-io/varve/bench/internal/system"
)

const kafkaVersion = "4.4.0"

// kafkaJVM is as in the distribution's launcher.
var kafkaJVM = []string{
	"-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// kafkaAlone makes one process a whole cluster.
var kafkaAlone = []string{
	"process.roles=broker,controller", "node.id=1", "controller.listener.names=CONTROLLER", "inter.broker.listener.name=PLAINTEXT",
	"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
	"offsets.topic.replication.factor=1", "offsets.topic.num.partitions=1", "group.initial.rebalance.delay.ms=0",
	"transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1",
	"share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1",
}

// kafkaTuning allows large batches, and lets the kernel size the sockets' buffers.
var kafkaTuning = []string{"message.max.bytes=8388608", "socket.send.buffer.bytes=-1", "socket.receive.buffer.bytes=-1"}

type kafkaServer struct {
	javaProgram
	// address is that of the directory which was last prepared.
	address string
}

func kafka(o Options, fsync bool) Peer {
	s := &kafkaServer{javaProgram: javaProgram{
		java: o.Java, jars: filepath.Join(o.Cache, "kafka-"+kafkaVersion),
		artifacts: []artifact{{"org.apache.kafka", "kafka_2.13", kafkaVersion}, {"org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.5"}},
	}}
	p := Peer{
		Description: Description{Name: Kafka, Title: "Kafka, no fsync", Stores: true, Compiles: true},
		Clients:     []Client{franzClient(fsync)}, Install: s.install, Prepare: s.prepare, Start: s.start,
	}
	syncing := "which is left to the page cache, as by default"
	if fsync {
		p.Unsynced = new(franzClient(false))
		p.Name, p.Title, syncing = KafkaFsync, "Kafka, fsync", "with `flush.messages=1`"
	}
	p.Settings = fmt.Sprintf("Broker and KRaft controller in one process, with `%s`. A topic has one partition, %s. JVM: `%s`.",
		strings.Join(kafkaTuning, " "), syncing, strings.Join(kafkaJVM, " "))
	return p
}

func (s *kafkaServer) install(ctx context.Context) (string, error) {
	version, _, err := s.javaVersion(ctx)
	if err != nil {
		return "", err
	}
	return "Apache Kafka " + kafkaVersion + " on Java " + version, s.javaProgram.install(ctx)
}

func kafkaConfig(dir string) string { return filepath.Join(dir, "server.properties") }

// prepare formats the directory, which fixes the controller's address.
func (s *kafkaServer) prepare(ctx context.Context, dir string) error {
	ports, err := freePorts(2)
	if err != nil {
		return err
	}
	s.address = loopback + ":" + ports[0]
	controller := loopback + ":" + ports[1]
	listeners := "PLAINTEXT://" + s.address + ",CONTROLLER://" + controller
	places := []string{"listeners=" + listeners, "advertised.listeners=" + listeners, "controller.quorum.bootstrap.servers=" + controller, "log.dirs=" + filepath.Join(dir, "log")}
	if err := writeLines(kafkaConfig(dir), slices.Concat(places, kafkaAlone, kafkaTuning)...); err != nil {
		return err
	}
	const anyClusterID = "VmFydmVCZW5jaG1hcmtzIQ"
	args, err := s.arguments(dir, []string{"-XX:TieredStopAtLevel=1"}, "kafka.tools.StorageTool", "format", "--standalone", "--cluster-id", anyClusterID, "--config", kafkaConfig(dir))
	if err != nil {
		return err
	}
	return child.Run(ctx, s.java, args...)
}

func (s *kafkaServer) start(ctx context.Context, dir string) (*system.Server, error) {
	args, err := s.arguments(dir, append(slices.Clone(kafkaJVM), "-Djava.awt.headless=true"), "kafka.Kafka", kafkaConfig(dir))
	if err != nil {
		return nil, err
	}
	process, err := child.Start(ctx, s.java, args...)
	if err != nil {
		return nil, err
	}
	return &system.Server{Processes: process, Client: kafkaClient{address: s.address}}, awaitReady(ctx, process, accepts(s.address))
}
