package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

const (
	clusterFaultsLast = 3 * time.Second
	// staleFor is how long a deposed owner may go on: a lease, a pulse, and two probes that time out.
	staleFor = leaseTTL + leaseTTL/5 + 3*callTimeout
)

// cluster is the kind of schedule in which brokers decide among themselves who loads the topic.
type cluster struct {
	*world
	brokers []*broker
	topics  []names.Topic
	rates   map[names.Topic]int64
	over    bool
}

// crowd is topics of which most share the judged one's bundle, so that it is hot and can be split.
var crowd = func() (crowd []names.Topic) {
	for i := 0; len(crowd) < 6; i++ {
		name := names.Topic{Tenant: judged.Tenant, Namespace: judged.Namespace, Local: fmt.Sprint(i)}
		if len(crowd) < 2 || ownership.FirstBundle(judged).Contains(name) {
			crowd = append(crowd, name)
		}
	}
	return crowd
}()

func (w *world) runCluster() {
	c := &cluster{world: w, brokers: make([]*broker, 2+w.random.IntN(2)), topics: append(slices.Clone(crowd), judged), rates: map[names.Topic]int64{}}
	for _, name := range c.topics {
		c.rates[name] = 1 << (16 + w.random.IntN(8))
	}
	for slot := range c.brokers {
		c.boot(slot)
	}
	c.arrive()
	w.every(600*time.Millisecond, c.strike)
	w.runUntil(clusterFaultsLast, w.hasFailed)
	w.faulty = false
	if !w.runUntil(w.now+settling, w.hasFailed) {
		c.judge()
	}
	c.over = true
	for _, b := range c.brokers {
		b.kill("is switched off")
	}
}

func (c *cluster) at(address string) *broker { return c.brokers[address[0]-'A'] }

func (c *cluster) heartbeat(address string, done func(ownership.Report, error)) {
	path := wire{c.world, c.networkLoss / 10}
	call(path, done, func(answer func(ownership.Report, error)) {
		if b := c.at(address); b.dead || c.now < b.rejectUntil {
			answer(ownership.Report{}, ownership.ErrRefused)
		} else {
			b.Post(func() { answer(b.member.Report(), nil) })
		}
	})
}

// arrive brings one client after another, each to any broker for any topic.
func (c *cluster) arrive() {
	c.after(c.upTo(30*time.Millisecond), func() {
		name := judged
		if c.chance(0.7) {
			name = crowd[c.random.IntN(len(crowd))]
		}
		c.lookUp(c.brokers[c.random.IntN(len(c.brokers))], name, func(owner *broker) {
			owner.Post(func() {
				owner.member.Grant(name, func(while []metastore.Condition) { owner.load(name, while) }, c.wantNoRefusal)
			})
		})
		if !c.over {
			c.arrive()
		}
	})
}

func (c *cluster) lookUp(asked *broker, name names.Topic, found func(*broker)) {
	asked.Post(func() {
		asked.member.Lookup(name, func(owner ownership.Owner, err error) {
			if c.wantNoRefusal(err); err == nil && owner.Ask {
				c.lookUp(c.at(owner.Pulsar), name, found)
			} else if err == nil {
				found(c.at(owner.Pulsar))
			}
		})
	})
}

// wantNoRefusal holds because no fault lasts as long as a request may be held.
func (c *cluster) wantNoRefusal(err error) {
	if err != nil && !errors.Is(err, ownership.ErrNotOwner) && !errors.Is(err, ownership.ErrStopping) {
		c.failf("a request is refused: %v", err)
	}
}

func (c *cluster) strike() {
	slot := c.random.IntN(len(c.brokers))
	if holder := slices.IndexFunc(c.brokers, func(b *broker) bool { return b.owner != nil }); holder >= 0 && c.chance(0.6) {
		slot = holder
	}
	b, lasting := c.brokers[slot], c.upTo(settling*3/4)
	restart := func(why string) {
		if !b.dead {
			b.kill(why)
			c.after(c.upTo(leaseTTL), func() { c.boot(slot) })
		}
	}
	switch c.random.IntN(8) {
	case 0:
		restart("is killed")
	case 1:
		if !b.stopping {
			b.stopping = true
			b.Post(func() { b.member.Drain(func() { b.member.Leave(func() { restart("has stopped") }) }) })
		}
	case 2:
		c.tracef("broker %s is paused for %v", b.address, lasting)
		b.pause(lasting)
	case 3, 4:
		c.tracef("broker %s is cut off from etcd", b.address)
		if until := min(c.now+2*lasting, clusterFaultsLast+settling*3/4); c.chance(0.5) {
			b.etcd.cutUntil = until
		} else {
			b.etcd.cutAtNextWrite = until
		}
	case 5:
		c.tracef("broker %s refuses heartbeats for %v", b.address, lasting)
		b.rejectUntil = c.now + lasting
	default:
		c.strikeBookies()
	}
}

// onLoaded starts the clock on every earlier owner: an idle one meets no fence by itself.
func (c *cluster) onLoaded(o *owner) {
	o.work()
	if c.chance(0.5) {
		o.After(c.upTo(200*time.Millisecond), func() { o.idle = true })
	}
	for _, earlier := range c.owners[:o.number] {
		if earlier.dead || earlier.cursor == nil {
			continue
		}
		var check func()
		check = func() {
			// A pause puts its time off.
			if left := earlier.resumeAt + staleFor - c.now; left > 0 {
				c.after(left, check)
			} else if !earlier.dead {
				c.failf("owner %d still serves, %v after owner %d loaded the topic", earlier.number, staleFor, o.number)
			}
		}
		c.after(staleFor, check)
	}
}

// judge wants the moves to end, and then every broker to name the one that has each topic.
func (c *cluster) judge() {
	const quietFor, patience = 10 * balanceEvery, 20 * time.Second
	lastMove := func() (revision int64) {
		bundles, _, _ := c.etcd.List(context.Background(), string(metastore.Bundles))
		for _, b := range bundles {
			revision = max(revision, b.Revision)
		}
		return revision
	}
	holders := func(name names.Topic) []*broker {
		return slices.DeleteFunc(slices.Clone(c.brokers), func(b *broker) bool { return !b.Has(name) })
	}
	unheld := func(name names.Topic) bool { return len(holders(name)) != 1 }
	allUp := func() bool {
		return !slices.ContainsFunc(c.brokers, func(b *broker) bool { return b.dead || b.stopping })
	}
	if !c.runUntil(c.now+patience, allUp) {
		c.failf("after healing, a broker does not finish stopping")
	}
	for deadline := c.now + patience; !c.hasFailed(); {
		before, allHeld := lastMove(), !slices.ContainsFunc(c.topics, unheld)
		if c.runUntil(c.now+quietFor, c.hasFailed); allHeld && lastMove() == before {
			break
		}
		if c.now > deadline {
			c.failf("after healing, ownership does not settle; every topic has one owner: %v", allHeld)
		}
	}
	answers := 0
	for _, name := range c.topics {
		held := holders(name)
		for _, asked := range c.brokers {
			c.lookUp(asked, name, func(named *broker) {
				if answers++; len(held) != 1 || named != held[0] {
					c.failf("after healing, broker %s names %s for %v, which %d brokers have", asked.address, named.address, name, len(held))
				}
			})
		}
	}
	if !c.runUntil(c.now+time.Second, func() bool { return answers == len(c.topics)*len(c.brokers) }) {
		c.failf("after healing, lookups are held")
	}
}
