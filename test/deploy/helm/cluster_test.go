package helm

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

// dnsLag is how long a pod's name stays unknown, or goes on leading to its last address. CoreDNS may take 30 s.
const dnsLag = time.Second

// cluster does for one release what Kubernetes' controllers and DNS do.
type cluster struct {
	t       *testing.T
	network *sandbox.Network
	release *release
	// dir has the volumes, which outlast their pods.
	dir     string
	secrets map[string]map[string][]byte

	mu sync.Mutex
	// pods are the running ones, by workload. history has all that have ever been, oldest first.
	pods    map[string][]*pod
	history []*pod
}

func newCluster(t *testing.T, network *sandbox.Network, r *release) *cluster {
	c := &cluster{t: t, network: network, release: r, dir: t.TempDir(), pods: map[string][]*pod{}}
	network.Serve(c.resolve)
	return c
}

func (c *cluster) serviceHost(name string) string {
	return name + "." + c.release.namespace + ".svc.cluster.local"
}

// resolve gives a service the addresses of its ready pods, where Kubernetes would give one that leads to them.
func (c *cluster) resolve(name string) (addresses []netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if dashed, found := strings.CutSuffix(name, "."+c.release.namespace+".pod.cluster.local"); found {
		if address, err := netip.ParseAddr(strings.ReplaceAll(dashed, "-", ".")); err == nil && !strings.Contains(dashed, ".") {
			return []netip.Addr{address}
		}
	}
	for _, service := range all[*corev1.Service](c.release) {
		for _, p := range c.history {
			switch host := c.serviceHost(service.Name); {
			case !selects(service.Spec.Selector, p.labels) || !p.ready && !service.Spec.PublishNotReadyAddresses:
			case service.Spec.ClusterIP != corev1.ClusterIPNone && name == host:
				addresses = append(addresses, p.address)
			case p.subdomain == service.Name && name == p.name+"."+host && time.Since(p.started) > dnsLag:
				addresses = []netip.Addr{p.address}
			}
		}
	}
	return addresses
}

func (c *cluster) running(workload string) []*pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.pods[workload])
}

func (c *cluster) create(w workload, ordinal int) *pod {
	name, subdomain := w.name+"-"+strings.ToLower(rand.Text()[:5]), ""
	if w.set != nil {
		name, subdomain = fmt.Sprint(w.name, "-", ordinal), w.set.Spec.ServiceName
	}
	p := c.startPod(name, subdomain, w.template)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pods[w.name], c.history = append(c.pods[w.name], p), append(c.history, p)
	return p
}

func (c *cluster) awaitReady(p *pod) {
	probe := p.spec.Containers[0].ReadinessProbe
	sandbox.Await(c.t, p.name+" is ready", func() bool {
		return time.Since(p.started) >= time.Duration(probe.InitialDelaySeconds)*time.Second && p.passes(probe)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	p.ready = true
}

func (c *cluster) delete(workload string, p *pod) {
	c.mu.Lock()
	p.ready, c.pods[workload] = false, slices.DeleteFunc(c.pods[workload], func(other *pod) bool { return other == p })
	c.mu.Unlock()
	p.Stop(time.Duration(*p.spec.TerminationGracePeriodSeconds) * time.Second)
}

// eachWorkload works on all at once, as Kubernetes does.
func (c *cluster) eachWorkload(work func(workload)) {
	var steps []func()
	for _, w := range c.release.workloads() {
		steps = append(steps, func() { work(w) })
	}
	sandbox.Together(c.t, steps...)
}

// install starts etcd last, to see that the others are alive and not ready without it.
func (c *cluster) install() {
	for _, probedForLife := range []bool{true, false} {
		c.eachWorkload(func(w workload) {
			container := w.template.Spec.Containers[0]
			for i := 0; i < w.replicas && (container.LivenessProbe != nil) == probedForLife; i++ {
				if p := c.create(w, i); probedForLife {
					sandbox.Await(c.t, p.name+" is alive", func() bool { return p.passes(container.LivenessProbe) })
					if p.passes(container.ReadinessProbe) {
						c.t.Errorf("%s is ready without etcd", p.name)
					}
				}
			}
		})
	}
	c.eachWorkload(func(w workload) {
		for _, p := range c.running(w.name) {
			c.awaitReady(p)
		}
	})
}

// roll replaces every pod, one of each workload at a time.
func (c *cluster) roll() {
	c.eachWorkload(func(w workload) {
		for ordinal, old := range slices.Backward(c.running(w.name)) {
			if w.set == nil {
				c.awaitReady(c.create(w, ordinal))
				c.delete(w.name, old)
			} else {
				c.delete(w.name, old)
				c.awaitReady(c.create(w, ordinal))
			}
		}
	})
}

// uninstall stops every pod at once, in no order. A broker whose bookies went first could only wait out its 20 s, so all are killed.
func (c *cluster) uninstall() {
	kill := []string{"docker", "kill"}
	c.mu.Lock()
	for _, pods := range c.pods {
		for _, p := range pods {
			p.ready, kill = false, append(kill, p.ID)
		}
	}
	clear(c.pods)
	c.mu.Unlock()
	sandbox.Run(c.t, kill...)
}

// refreshSecrets changes the files of running pods, and not their variables.
func (c *cluster) refreshSecrets() {
	c.eachWorkload(func(w workload) {
		for _, p := range c.running(w.name) {
			for _, volume := range p.spec.Volumes {
				c.volume(p, volume.Name)
			}
		}
	})
}
