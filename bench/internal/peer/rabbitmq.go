package peer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/varve-io/varve/bench/internal/child"
	"github.com/varve-io/varve/bench/internal/system"
)

// debianPackages are RabbitMQ, and the parts of Erlang that it needs.
var debianPackages = strings.Fields(`rabbitmq-server erlang-base erlang-asn1 erlang-crypto erlang-eldap erlang-ftp erlang-inets erlang-mnesia
	erlang-os-mon erlang-parsetools erlang-public-key erlang-runtime-tools erlang-snmp erlang-ssl erlang-syntax-tools erlang-tftp erlang-tools erlang-xmerl`)

type rabbitServer struct {
	cache string
	// home is RabbitMQ's directory, and runtime is that of Erlang's programs.
	home, runtime string
}

func rabbitMQ(o Options) Peer {
	s := &rabbitServer{cache: filepath.Join(o.Cache, "rabbitmq")}
	return Peer{
		Description: Description{
			Name: RabbitMQ, Title: "RabbitMQ, fsync", Stores: true, DefersWrites: true,
			Settings: "Debian's build with no plugins, and its defaults but for `quorum_commands_soft_limit=1024`. " +
				"A quorum queue of one member always syncs before it confirms, so this is also its default.",
		},
		Clients: []Client{amqpClient()}, Install: s.install, Start: s.start,
	}
}

// find looks for the files of Debian's packages under a root.
func (s *rabbitServer) find(root string) bool {
	// The patterns are well formed.
	homes, _ := filepath.Glob(filepath.Join(root, "usr/lib/rabbitmq/lib/rabbitmq_server-*"))
	runtimes, _ := filepath.Glob(filepath.Join(root, "usr/lib/erlang/erts-*/bin"))
	if len(homes) == 0 || len(runtimes) == 0 {
		return false
	}
	s.home, s.runtime = homes[len(homes)-1], runtimes[len(runtimes)-1]
	return true
}

// install takes the machine's RabbitMQ if it has one, and otherwise unpacks the packages, which needs no root.
func (s *rabbitServer) install(ctx context.Context) (string, error) {
	if !s.find("/") {
		if err := installOnce(s.cache, func(part string) error { return unpackDebian(ctx, part) }); err != nil {
			return "", err
		}
		if !s.find(s.cache) {
			return "", fmt.Errorf("%s has no RabbitMQ or no Erlang", s.cache)
		}
	}
	return fmt.Sprintf("RabbitMQ %s on Erlang's %s", strings.TrimPrefix(filepath.Base(s.home), "rabbitmq_server-"), filepath.Base(filepath.Dir(s.runtime))), nil
}

func unpackDebian(ctx context.Context, root string) error {
	download := exec.CommandContext(ctx, "apt-get", append([]string{"download"}, debianPackages...)...)
	download.Dir = root
	if output, err := download.CombinedOutput(); err != nil {
		return fmt.Errorf("apt-get download: %w; its output:\n%s", err, output)
	}
	archives, err := filepath.Glob(filepath.Join(root, "*.deb"))
	for _, archive := range archives {
		err = errors.Join(err, child.Run(ctx, "dpkg", "--extract", archive, root), os.Remove(archive))
	}
	return err
}

// withPortMapper is a server that takes Erlang's port mapper with it.
type withPortMapper struct {
	*child.Process
	mapper *child.Process
}

func (p withPortMapper) Stop() error {
	defer p.mapper.Kill()
	return p.Process.Stop()
}

func (p withPortMapper) Kill() {
	p.Process.Kill()
	p.mapper.Kill()
}

func (s *rabbitServer) start(ctx context.Context, dir string) (*system.Server, error) {
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	address, mapperPort, clusterPort := loopback+":"+ports[0], ports[1], ports[2]
	variables, err := s.configure(dir, address, mapperPort, clusterPort)
	if err != nil {
		return nil, err
	}
	// Erlang would otherwise start one as a daemon, and leave it running.
	mapper, err := child.Start(ctx, filepath.Join(s.runtime, "epmd"), "-address", loopback, "-port", mapperPort)
	if err != nil {
		return nil, err
	}
	process, err := child.StartWith(ctx, variables, filepath.Join(s.home, "sbin", "rabbitmq-server"), "-noinput")
	if err == nil {
		err = awaitReady(ctx, process, accepts(address))
	}
	if err != nil {
		mapper.Kill()
		return nil, err
	}
	return &system.Server{Processes: withPortMapper{process, mapper}, Client: rabbitClient{address: address}}, nil
}

// configure keeps all of the server's files in dir, and returns its environment.
func (s *rabbitServer) configure(dir, address, mapperPort, clusterPort string) ([]string, error) {
	in := func(name string) string { return filepath.Join(dir, name) }
	err := errors.Join(
		writeLines(in("rabbitmq.conf"), "listeners.tcp.default = "+address, "distribution.listener.interface = "+loopback,
			"log.file = false", "log.console = true", "log.console.stdio = stderr", "log.console.level = warning"),
		// By default a channel is slowed once it has 32 commands unconfirmed, which starves the fsyncs.
		writeLines(in("advanced.config"), "[{rabbit, [{quorum_commands_soft_limit, 1024}]}]."),
		writeLines(in(".erlang.cookie"), rand.Text()),
		// Debian's erl is a script that knows only its installed place. This is what it runs.
		os.Symlink(filepath.Join(s.runtime, "erlexec"), in("erl")))
	return []string{
		"HOME=" + dir, "PATH=" + dir + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"ROOTDIR=" + filepath.Dir(filepath.Dir(s.runtime)), "BINDIR=" + s.runtime, "EMU=beam", "PROGNAME=erl",
		"ERL_EPMD_PORT=" + mapperPort, "ERL_EPMD_ADDRESS=" + loopback, "ERL_CRASH_DUMP_SECONDS=0",
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME=bench@localhost", "RABBITMQ_DIST_PORT=" + clusterPort,
		"RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"), "RABBITMQ_ADVANCED_CONFIG_FILE=" + in("advanced.config"), "RABBITMQ_CONF_ENV_FILE=" + in("rabbitmq-env.conf"),
		"RABBITMQ_MNESIA_BASE=" + in("data"), "RABBITMQ_LOG_BASE=" + in("log"), "RABBITMQ_ENABLED_PLUGINS_FILE=" + in("enabled_plugins"),
		// With this its script becomes the server, instead of starting it as a child.
		"RABBITMQ_ALLOW_INPUT=true",
	}, err
}
