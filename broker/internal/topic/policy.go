package topic

import (
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/policy"
)

// PoliciesChanged has the topic look at its policies again.
func (t *Topic) PoliciesChanged() {
	t.loop.Post(func() {
		if !t.closing {
			t.applyPolicies()
		}
	})
}

func (t *Topic) applyPolicies() {
	before := t.policies
	t.policies = t.config.Policies(policy.Target(t.name))
	p, d := &t.policies, &t.dispatch
	if !p.Understood {
		p.Effective = new(*p.Effective)
		p.TTL = 0
	}
	if d.MaxUnackedOfConsumer, d.MaxUnacked = p.MaxUnackedOfConsumer, p.MaxUnackedOfSubscription; t.upkeep.lifetime != p.BacklogLifetime() {
		t.upkeep.lifetime, t.upkeep.expiredBefore = p.BacklogLifetime(), 0
		t.relearnExpiry()
	}
	d.TTL = p.TTL
	d.TopicRate, d.SubscriptionRate = paceOf(p.DispatchRate), paceOf(p.SubscriptionRate)
	t.gate.policies.Store(p.Effective)
	t.upkeep.layoutChecked = 0
	t.evictRevoked()
	t.applyReplication()
	if dedup := p.Dedup && !t.name.Volatile; dedup != t.dedup.Enabled() {
		if t.dedup.Disable(); dedup {
			t.dedup.Enable(t.log.End())
		}
		t.state.Changed()
		t.state.Sync(func(error) {}) // Until then, a failover would start it afresh.
	}
	t.deduplicating.Store(t.dedup.Enabled())
	if *p.Effective != *before.Effective || p.Understood != before.Understood || p.TenantStorageBytes > 0 {
		for s := range t.subscriptions.all {
			s.wake()
		}
		t.upkeep.alarm.setBy(t.loop, t.loop.Now(), t.startUpkeep)
	}
}

func paceOf(r policy.Rate) dispatch.Pace {
	return dispatch.Pace{Limit: limitOf(r), Relative: r.Relative}
}
