package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/cli/bundle"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/units"
)

const (
	maxBundledTopics = 10_000
	maxCPUProfile    = 25 * time.Second // A server gives a request 30.
	// parallelReads bounds the topics, or the servers, that a command asks about at once.
	parallelReads = 8
)

func newDebug() *cobra.Command {
	return newGroup("debug", "Collect what it takes to look into a problem", newDebugBundle())
}

// bundling is what `varve debug bundle` was told.
type bundling struct {
	topics     []string
	maxTopics  int64
	nodes      endpoint
	cpuProfile time.Duration
}

func newDebugBundle() *cobra.Command {
	b := &bundling{maxTopics: 50, cpuProfile: 5 * time.Second}
	command := &cobra.Command{
		Use:   "bundle [FILE]",
		Short: "Save status, statistics, metrics, profiles and settings in a zip file",
		Long: `Save a cluster's status, the statistics of some topics, and each server's metrics, profiles
and settings in a zip file. It has names and addresses, and no message, token, password or key.

What cannot be collected is listed in its manifest.json, with the reason. Most of it takes
a superuser, and profiles take servers that were started with --pprof.`,
		Example: "  varve debug bundle\n  varve debug bundle slow-orders.zip --topic orders --nodes d:8000,e:8000",
		Args:    mayTake(flagvalue.NotEmpty),
	}
	flags := command.Flags()
	flags.Var(flagvalue.Each("topic", func(name string) error {
		b.topics = append(b.topics, name)
		return isTopic(name)
	}), "topic", "a topic to include; it may be repeated, and those furthest behind come next")
	flags.Var(flagvalue.CountUpTo(&b.maxTopics, 0, maxBundledTopics), "max-topics", "how many other topics to include")
	flags.Var(flagvalue.New(&b.nodes, "urls", protocol{"--nodes", "http", "https", ":8000"}.parse, endpoint.String),
		"nodes", "the HTTP addresses of bookies, and of other servers that the cluster does not list")
	flags.Var(flagvalue.DurationUpTo(&b.cpuProfile, 0, maxCPUProfile), "cpu-profile", "how long to profile each server's CPU; 0 for not at all")
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		return b.save(server, cmp.Or(cmp.Or(args...), time.Now().UTC().Format("varve-debug-20060102-150405.zip")))
	})
}

func (b *bundling) save(server admin, path string) (answer, error) {
	token, err := server.access.token()
	if err != nil {
		return answer{}, err
	}
	server.readOnly = true
	c := &collector{bundling: b, server: server}
	var manifest bundle.Manifest
	if err := createPrivately(path, func(to io.Writer) (err error) {
		c.archive = bundle.NewWriter(to, bundle.Manifest{Version: version(), Taken: time.Now().UTC(), Server: server.url.String()}, token)
		defer progress.Watch(server.errOut, func() string { return "Collected " + units.Counted(c.archive.Count(), "file") })()
		c.collect()
		manifest, err = c.archive.Close()
		return err
	}); err != nil {
		return answer{}, err
	}
	done := said("Saved %s in %s.", units.Counted(len(manifest.Collected), "file"), path).followedBy(describeGaps(manifest.Missing)).
		with("file", path).with("collected", manifest.Collected).with("missing", manifest.Missing)
	if server.ctx.Err() != nil {
		return done, fmt.Errorf("%w; the bundle has what had been collected", context.Cause(server.ctx))
	} else if len(manifest.Collected) == 0 {
		return done, fmt.Errorf("nothing could be collected: %w", c.statusErr)
	}
	return done, nil
}

func describeGaps(gaps []bundle.Gap) string {
	if len(gaps) == 0 {
		return ""
	}
	table := "\nNOT COLLECTED\tBECAUSE\n"
	for _, gap := range gaps[:min(len(gaps), maxRowsShown)] {
		table += printable(gap.Name) + "\t" + printable(gap.Reason) + "\n"
	}
	if more := len(gaps) - maxRowsShown; more > 0 {
		table += fmt.Sprintf("Its %s lists %d more.\n", bundle.ManifestName, more)
	}
	return align(table)
}

// collector goes on whatever fails.
type collector struct {
	*bundling
	server    admin
	archive   *bundle.Writer
	statusErr error
}

// fetch also decodes the answer into reply, as far as that goes.
func (c *collector) fetch(from admin, name, path string, reply any) error {
	_, content, err := from.send(http.MethodGet, path, "")
	switch {
	case err == nil:
		c.archive.Add(name, content)
		_ = json.Unmarshal(content, reply)
	case hasStatus(err, http.StatusNotFound) && strings.HasPrefix(path, "/debug/pprof/"):
		c.archive.Miss(name, errors.New("the server was not started with --pprof"))
	default:
		c.archive.Miss(name, err)
	}
	return err
}

func (c *collector) collect() {
	var (
		status clusterStatus
		behind struct{ Subscriptions []struct{ Topic string } }
		first  sync.WaitGroup
	)
	first.Go(func() { c.statusErr = c.fetch(c.server, "cluster/status.json", clusterStatusPath, &status) })
	first.Go(func() { _ = c.fetch(c.server, "cluster/behind.json", behindPath, &behind) })
	for name, path := range map[string]string{
		"metastore": "/varve/metastore", "repair": repairPath, "replication": linksPath, "policies": policiesPath(policy.Target{}),
		"tenants": tenantsPath, "transactions": transactionsPath + "/slowTransactions/0",
	} {
		first.Go(func() { _ = c.fetch(c.server, "cluster/"+name+".json", path, nil) })
	}
	// These do not wait for the status, since a server that cannot give that is the one whose profiles are wanted.
	given := c.server.url.members()
	if c.nodes.address != "" {
		given = append(given, c.nodes.settled(c.server.url.hasTLS()).members()...)
	}
	first.Go(func() { c.collectNodes(given, nil) })
	first.Wait()

	var brokers []endpoint
	for _, b := range status.Brokers {
		switch {
		case len(status.Brokers) == 1 || flagvalue.CheckAddress(b.HTTPAddress) != nil:
			// The only one has answered already, perhaps through a tunnel or a container's port.
		case isThisMachine(b.HTTPAddress) && !isThisMachine(given[0].address):
			// Whatever has that port here would be handed the token.
			c.archive.Miss("nodes/ of "+b.HTTPAddress, errors.New("that address is of the broker's own machine; give one that reaches it with --nodes"))
		default:
			brokers = append(brokers, c.server.url.at(b.HTTPAddress))
		}
	}
	if len(status.Brokers) > 0 && c.nodes.address == "" {
		c.archive.Miss("nodes/ of the bookies", errors.New("the cluster does not know their HTTP addresses; give those with --nodes"))
	}
	var worst []string
	for _, s := range behind.Subscriptions {
		worst = append(worst, s.Topic)
	}
	var rest sync.WaitGroup
	rest.Go(func() { c.collectNodes(brokers, given) })
	rest.Go(func() { c.collectTopics(c.chooseTopics(worst)) })
	rest.Wait()
}

func isThisMachine(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip := net.ParseIP(host)
	return host == "" || host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

func (c *collector) collectNodes(nodes, done []endpoint) {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, node := range nodes {
		if !slices.ContainsFunc(slices.Concat(done, nodes[:i]), func(other endpoint) bool { return other.address == node.address }) {
			group.Go(func() error { return c.collectNode(node) })
		}
	}
	_ = group.Wait() // The manifest has each failure.
}

func (c *collector) collectNode(node endpoint) error {
	server, folder := c.server, "nodes/"+url.QueryEscape(strings.ReplaceAll(node.address, ":", "_"))+"/"
	server.url = node
	// A server that does not give even these is not asked for more.
	if err := c.fetch(server, folder+"goroutines.txt", "/debug/pprof/goroutine?debug=1", nil); hasCode(err, exitUnreachable) {
		c.archive.Miss(folder, errors.New("it does not answer"))
		return err
	}
	_ = c.fetch(server, folder+"config.json", "/debug/config", nil)
	_ = c.fetch(server, folder+"heap.pprof", "/debug/pprof/heap", nil)
	if seconds := (c.cpuProfile + time.Second - 1) / time.Second; seconds > 0 {
		patient := server
		patient.timeout += seconds * time.Second
		_ = c.fetch(patient, folder+"cpu.pprof", fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds), nil)
	}
	return c.fetch(server, folder+"metrics.txt", "/metrics", nil)
}

// chooseTopics has those that were named, then the worst, then any.
func (c *collector) chooseTopics(worst []string) (chosen []names.Topic) {
	if len(worst) < int(c.maxTopics) && !hasCode(c.statusErr, exitUnreachable) {
		others, err := c.server.searchTopics("", "", min(int(c.maxTopics), maxCompletions))
		if err != nil {
			c.archive.Miss("topics/", err)
		}
		for _, other := range others {
			worst = append(worst, other.Topic)
		}
	}
	for _, text := range slices.Concat(c.topics, worst) {
		if topic, err := names.ParseTopic(text); err == nil && !slices.Contains(chosen, topic) && len(chosen) < len(c.topics)+int(c.maxTopics) {
			chosen = append(chosen, topic)
		}
	}
	return chosen
}

func (c *collector) collectTopics(topics []names.Topic) {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, topic := range topics {
		folder := "topics/" + strings.ReplaceAll(url.QueryEscape(topic.Domain()+"/"+topic.Path()), "%2F", "/") + "/"
		group.Go(func() error {
			partitions, err := c.server.partitions(topic)
			if err == nil {
				err = c.fetch(c.server, folder+"stats.json", statsPath(topic, partitions), nil)
			} else {
				c.archive.Miss(folder, err)
			}
			if err != nil {
				return err
			}
			internal := strings.TrimSuffix(statsPath(topic, partitions), "stats") + "internalStats"
			return errors.Join(c.fetch(c.server, folder+"ledgers.json", internal, nil), c.fetch(c.server, folder+"policies.json", policiesPath(policy.Target(topic)), nil))
		})
	}
	_ = group.Wait() // The manifest has each failure.
}
