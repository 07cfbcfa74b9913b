package peer

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/child"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/system"
)

const pulsarVersion = "4.2.4"

// pulsarMemory is as in the distribution's launcher, less -XX:+AlwaysPreTouch, which would count heap that it never uses.
var pulsarMemory = []string{"-Xms2g", "-Xmx2g", "-XX:MaxDirectMemorySize=4g", "-XX:+UseZGC"}

// pulsarStandalone is where the distribution's standalone.conf differs from the defaults in its code.
var pulsarStandalone = []string{
	"clusterName=standalone", "allowLoopback=true",
	"managedLedgerDefaultEnsembleSize=1", "managedLedgerDefaultWriteQuorum=1", "managedLedgerDefaultAckQuorum=1",
	"managedLedgerDefaultMarkDeleteRateLimit=0.1", "managedLedgerNumSchedulerThreads=4",
	"loadManagerClassName=org.apache.pulsar.broker.loadbalance.NoopLoadManager", "loadBalancerEnabled=false",
	"ledgerStorageClass=org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage", "nettyMaxFrameSizeBytes=5253120",
	"dbStorage_readAheadCacheBatchSize=1000", "dbStorage_rocksDB_writeBufferSizeMB=4", "dbStorage_rocksDB_sstSizeInMB=4", "dbStorage_rocksDB_blockSize=4096",
	"flushInterval=60000", "gcWaitTime=300000", "journalMaxGroupWaitMSec=1", "diskUsageThreshold=0.99", "diskUsageWarnThreshold=0.99",
}

type pulsarServer struct {
	javaProgram
	javaMajor int
	variant   []string
}

func apachePulsar(o Options, fsync bool) Peer {
	s := &pulsarServer{variant: []string{"journalSyncData=false"}, javaProgram: javaProgram{
		java: o.Java, jars: filepath.Join(o.Cache, "pulsar-"+pulsarVersion),
		artifacts: []artifact{{"org.apache.pulsar", "pulsar-broker", pulsarVersion}}, bills: []artifact{{"org.apache.pulsar", "pulsar", pulsarVersion}},
	}}
	p := Peer{
		Description: Description{Name: Pulsar, Title: "Pulsar, no fsync", Stores: true, Compiles: true, DefersWrites: true},
		Clients:     []Client{stockClient(o)}, Install: s.install, Start: s.start,
	}
	if fsync {
		p.Name, p.Title, p.Clients = PulsarFsync, "Pulsar, fsync", append(p.Clients, leanClient(o))
		// Its latency is judged. By default a consumer that has caught up waits 10 ms for more, and the journal 1 ms.
		s.variant = []string{"journalSyncData=true", "journalFlushWhenQueueEmpty=true", "managedLedgerNewEntriesCheckDelayInMillis=0"}
	}
	// By default it stops reading a connection at 1,000, which is less than the clients keep pending.
	s.variant = append(s.variant, "maxPendingPublishRequestsPerConnection=20000")
	p.Settings = fmt.Sprintf("Standalone without functions worker or stream storage, with the storage settings of its standalone.conf and `%s`. "+
		"JVM: `%s`, with the heap not touched in advance.", strings.Join(s.variant, " "), strings.Join(pulsarMemory, " "))
	return p
}

func (s *pulsarServer) install(ctx context.Context) (version string, err error) {
	if version, s.javaMajor, err = s.javaVersion(ctx); err != nil {
		return "", err
	}
	return "Apache Pulsar " + pulsarVersion + " on Java " + version, s.javaProgram.install(ctx)
}

func (s *pulsarServer) jvmFlags() []string {
	flags := append(slices.Clone(pulsarMemory), "-XX:+PerfDisableSharedMem", "-Djava.net.preferIPv4Stack=true", "-Dlog4j2.is.webapp=false",
		"-Dio.netty.tryReflectionSetAccessible=true", "-Dio.netty.recycler.maxCapacityPerThread=4096", "-Dio.netty.allocator.maxOrder=10")
	if s.javaMajor == 21 || s.javaMajor == 22 {
		flags = append(flags, "-XX:+ZGenerational")
	}
	for _, opened := range []string{
		"java.base/java.io", "java.base/java.nio", "java.base/java.util.zip", "java.base/sun.net", "java.base/jdk.internal.misc",
		"java.base/jdk.internal.platform", "java.management/sun.management", "jdk.management/com.sun.management.internal",
	} {
		flags = append(flags, "--add-opens", opened+"=ALL-UNNAMED")
	}
	return flags
}

func (s *pulsarServer) start(ctx context.Context, dir string) (*system.Server, error) {
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	brokerPort, webPort, bookiePort, config := ports[0], ports[1], ports[2], filepath.Join(dir, "standalone.conf")
	addresses := []string{"brokerServicePort=" + brokerPort, "webServicePort=" + webPort, "bindAddress=" + loopback, "advertisedAddress=" + loopback, "listeningInterface=lo"}
	if err := writeLines(config, slices.Concat(addresses, pulsarStandalone, s.variant)...); err != nil {
		return nil, err
	}
	args, err := s.arguments(dir, s.jvmFlags(), "org.apache.pulsar.PulsarStandaloneStarter", "--config", config, "--no-functions-worker", "--no-stream-storage",
		"--metadata-dir", filepath.Join(dir, "metadata"), "--bookkeeper-dir", filepath.Join(dir, "bookie"), "--bookkeeper-port", bookiePort)
	if err != nil {
		return nil, err
	}
	process, err := child.Start(ctx, s.java, args...)
	if err != nil {
		return nil, err
	}
	server := &system.Server{Processes: process, PulsarURL: "pulsar://" + loopback + ":" + brokerPort, HTTPURLs: []string{"http://" + loopback + ":" + webPort}}
	// Its port opens before it has a namespace, and the stock client would back off for longer than that takes.
	return server, awaitReady(ctx, process, func(ctx context.Context) error {
		conn, err := lean.Dial(ctx, server.PulsarURL, "ready")
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.OpenProducer()
	})
}
