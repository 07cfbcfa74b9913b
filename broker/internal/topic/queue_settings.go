package topic

import (
	"maps"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/queuerule"
)

// MaxPropertyBytes bounds a subscription's properties, with 8 more for each.
const MaxPropertyBytes = 64 << 10

// checkSettings gives nil for properties that have none.
func (t *Topic) checkSettings(properties map[string]string, durable bool, role string) (*queue.Settings, error) {
	settings, err := queue.Parse(properties)
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "%v", err)
	} else if settings == nil {
		return nil, nil
	}
	if (!durable || t.name.Volatile) && !maps.Equal(bindingsOf(settings), settings.Properties()) {
		return nil, refusal.New(refusal.Invalid, "a subscription that is not stored can have bindings, but no other settings")
	}
	parent, _, _ := t.name.Partition()
	for _, text := range queuerule.Targets(settings) {
		switch target, _ := names.ParseTopic(text); { // It has been checked.
		case target == t.name || target == parent:
			return nil, refusal.New(refusal.Invalid, "a subscription of %v cannot move messages to the same topic", target)
		case !t.config.Allows(role, access.Request{Action: access.Produce, Target: policy.Target(target)}):
			return nil, refusal.New(refusal.Forbidden, "role %s may not produce to %v, so it cannot change a subscription that does", names.Quote(role), target)
		}
	}
	return settings, nil
}

var errCompactedQueue = refusal.New(refusal.Invalid, "a subscription cannot both read compacted and have the settings of a queue")

// Declaration is a subscription's properties, and who gives them.
type Declaration struct {
	Properties map[string]string
	Role       string
}

// declare takes a consumer's properties, which have been checked, if the subscription has none, and its settings if that has never had any.
// A client repeats them whenever it reconnects, which must not undo a change.
func (t *Topic) declare(name string, c *cursor.Cursor, given Declaration, isNew bool) {
	had := c.Details()
	properties := maps.Clone(had.Properties)
	for key, value := range given.Properties {
		if isSetting := queue.IsSetting(key); isSetting && !had.Declared || !isSetting && len(had.Properties) == 0 {
			if properties == nil {
				properties = map[string]string{}
			}
			properties[key] = value
		}
	}
	if maps.Equal(properties, had.Properties) {
		return
	}
	c.Edit(func(d *cursor.Details) { d.Properties = properties })
	if settings, _ := queue.Parse(properties); settings != nil && !had.Declared {
		t.configure(name, c, settings, given.Role, isNew)
	}
}

// setProperties replaces them all.
func (t *Topic) setProperties(name string, c *cursor.Cursor, given Declaration) error {
	settings, err := t.checkSettings(given.Properties, t.cursors.Get(name) != nil, given.Role)
	if err != nil {
		return err
	} else if settings != nil && c.Details().Compacted {
		return errCompactedQueue
	}
	if c.Edit(func(d *cursor.Details) { d.Properties = given.Properties }); settings != nil || t.queueOf(name) != nil {
		t.configure(name, c, settings, given.Role, false)
	}
	return nil
}

// configure takes nil for none. Bindings apply to all that a new subscription starts with, and leave another's backlog as it is.
func (t *Topic) configure(name string, c *cursor.Cursor, settings *queue.Settings, role string, isNew bool) {
	parts := settings != nil && settings.MaxDeliveries > 0 && (t.queueOf(name) == nil || t.queueOf(name).settings.MaxDeliveries == 0)
	c.Edit(func(d *cursor.Details) { d.Declared, d.Role, d.Apart = true, role, d.Apart || parts })
	if !isNew {
		t.keepFormerBindings(name, c, settings)
	}
	switch {
	case bindingsOf(settings) == nil:
		endSieveIfDone(c)
	case isNew:
		c.SieveFrom(c.Mark())
	case c.Sieved() == cursor.NoSieve:
		c.SieveFrom(t.log.End())
	}
	passedOver := t.queueOf(name) != nil && len(t.queueOf(name).gathering) > 0
	t.dropQueue(name)
	if t.activate(name, c, settings); t.isStored(name, c) {
		t.holdUntilSaved()
		t.aimLanes(name, settings, role)
	}
	// What a consumer holds as one batch could otherwise fail as one.
	if s := t.subscriptions.named(name); s != nil {
		for _, consumer := range s.consumers {
			if passedOver || parts && !consumer.attachment.NamesMembers {
				s.Evict(consumer.attachment)
			}
		}
	}
}

// Settings gives nil for a subscription that has none. The caller must not change them.
func (t *Topic) Settings(name string) (*queue.Settings, error) {
	return await(t, func(done func(*queue.Settings, error)) {
		if _, err := t.cursorOf(name); err != nil || t.settingsOf(name) == onlyFormer {
			done(nil, err)
		} else {
			done(t.settingsOf(name), nil)
		}
	})
}

// EditSettings gives change a copy of a subscription's settings, and stores what that returns, which is nil for none.
func (t *Topic) EditSettings(name, role string, change func(queue.Settings) *queue.Settings) error {
	return t.change(name, Start{}, func(c *cursor.Cursor, _ entry.Number) error {
		properties := map[string]string{}
		if settings := change(*t.asQueue(name, c).settings); settings != nil {
			if err := settings.Check(); err != nil {
				return refusal.New(refusal.Invalid, "%v", err)
			}
			properties = settings.Properties()
		}
		bytes := 0
		for key, value := range c.Details().Properties {
			if !queue.IsSetting(key) {
				properties[key] = value
			}
		}
		for key, value := range properties {
			bytes += len(key) + len(value) + 8
		}
		if bytes > MaxPropertyBytes {
			return refusal.New(refusal.Invalid, "the subscription's properties would have %d bytes; the limit is %d", bytes, MaxPropertyBytes)
		}
		return t.setProperties(name, c, Declaration{properties, role})
	})
}

// Queues gives the durable subscriptions that have settings, for a new partition to start with.
func (t *Topic) Queues() (map[string]Declaration, error) {
	return await(t, func(done func(map[string]Declaration, error)) {
		all := map[string]Declaration{}
		for name, c := range t.cursors.All() {
			if q := t.queueOf(name); q != nil && q.settings != onlyFormer {
				all[name] = Declaration{q.settings.Properties(), c.Details().Role}
			}
		}
		done(all, nil)
	})
}
