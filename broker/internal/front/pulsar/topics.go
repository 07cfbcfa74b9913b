package pulsar

import (
	"context"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

const maxWatchers = 1000

func (c *conn) onListTopics(query *pulsarpb.ListTopics, release func()) {
	c.requests.Go(func() {
		defer release()
		reply := &pulsarpb.ListTopicsReply{Request: query.Request}
		for _, volatile := range []bool{false, true} {
			if mode := query.GetMode(); mode != pulsarpb.ListTopics_ALL && volatile != (mode == pulsarpb.ListTopics_NON_PERSISTENT) {
				continue
			}
			var topics []names.Topic
			namespace, err := service.ParseNamespace(query.GetNamespace())
			if err == nil {
				topics, err = c.server.config.Service.ListTopics(c.ctx, c.who, namespace, volatile)
			}
			// As in Pulsar, a missing namespace is empty, so a pattern may be subscribed to before it is created.
			if kind := refusal.KindOf(err); err != nil && kind != refusal.NoNamespace && kind != refusal.NoTenant {
				c.answer(query.GetRequest(), err)
				return
			}
			for _, topic := range topics {
				reply.Topics = append(reply.Topics, topic.String())
			}
		}
		if err := c.sendIfItFits(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_LIST_TOPICS_REPLY.Enum(), ListTopicsReply: reply}); err != nil {
			c.answer(query.GetRequest(), err)
		}
	})
}

func (c *conn) sendIfItFits(command *pulsarpb.Command) error {
	if size := command.SizeVT(); size > c.server.config.MaxMessageBytes {
		return refusal.New(refusal.Invalid, "the names of the topics take %d bytes, and do not fit in a frame", size)
	}
	c.out.send(command)
	return nil
}

func (c *conn) onWatchTopics(request *pulsarpb.WatchTopics, release func()) {
	c.unwatch(request.GetWatcher())
	if len(c.watchers) >= maxWatchers {
		c.answer(request.GetRequest(), refusal.New(refusal.Invalid, "a connection has at most %d topic list watchers", maxWatchers))
		release()
		return
	}
	ctx, stop := context.WithCancel(c.ctx)
	if c.watchers == nil {
		c.watchers = map[uint64]context.CancelFunc{}
	}
	c.watchers[request.GetWatcher()] = stop
	c.requests.Go(func() {
		defer stop()
		var (
			lists   <-chan []names.Topic
			pattern *regexp.Regexp
			matched []string
		)
		namespace, err := service.ParseNamespace(request.GetNamespace())
		if err == nil {
			lists, err = c.server.config.Service.WatchTopics(ctx, c.who, namespace)
		}
		if err == nil {
			pattern, err = compilePattern(request.GetPattern())
		}
		if err == nil {
			matched, err = nextMatches(ctx, lists, pattern)
		}
		if err == nil {
			err = c.sendIfItFits(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_WATCH_STARTED.Enum(), WatchStarted: &pulsarpb.WatchStarted{
				Request: request.Request, Watcher: request.Watcher, Topics: matched, Hash: hashOf(matched),
			}})
		}
		if release(); err != nil {
			c.answer(request.GetRequest(), err)
			return
		}
		c.sendChanges(ctx, request.Watcher, matched, lists, pattern)
	})
}

func (c *conn) sendChanges(ctx context.Context, watcher *uint64, known []string, lists <-chan []names.Topic, pattern *regexp.Regexp) {
	for {
		matched, err := nextMatches(ctx, lists, pattern)
		if refusal.KindOf(err) == refusal.Forbidden {
			c.cancel(err) // The protocol has no other way to end a watch.
		}
		if err != nil {
			return
		}
		change := &pulsarpb.TopicsChanged{Watcher: watcher, Added: without(matched, known), Removed: without(known, matched), Hash: hashOf(matched)}
		if known = matched; len(change.Added)+len(change.Removed) == 0 {
			continue
		}
		if err := c.sendIfItFits(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_TOPICS_CHANGED.Enum(), TopicsChanged: change}); err != nil {
			c.drop("a watcher cannot be kept up to date: %v", err)
		}
	}
}

func (c *conn) onUnwatchTopics(request *pulsarpb.UnwatchTopics, release func()) {
	c.unwatch(request.GetWatcher())
	c.answer(request.GetRequest(), nil)
	release()
}

func (c *conn) unwatch(watcher uint64) {
	if stop := c.watchers[watcher]; stop != nil {
		stop()
		delete(c.watchers, watcher)
	}
}

// nextMatches matches a partition by the name of its partitioned topic. The result is sorted.
func nextMatches(ctx context.Context, lists <-chan []names.Topic, pattern *regexp.Regexp) (matched []string, err error) {
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case topics, open := <-lists:
		if !open {
			return nil, refusal.New(refusal.Forbidden, "the permission to watch a namespace has been revoked")
		}
		for _, topic := range topics {
			base := topic
			if parent, _, isPartition := topic.Partition(); isPartition {
				base = parent
			}
			if pattern.MatchString(base.Path()) {
				matched = append(matched, topic.String())
			}
		}
	}
	return matched, nil
}

func without(all, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

// hashOf is written as Pulsar writes it: the checksum's bytes in hexadecimal, lowest first.
func hashOf(sorted []string) *string {
	sum := crc32.Checksum([]byte(strings.Join(sorted, ",")), crc32.MakeTable(crc32.Castagnoli))
	return new(fmt.Sprintf("%02x%02x%02x%02x", byte(sum), byte(sum>>8), byte(sum>>16), byte(sum>>24)))
}
