package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/queuewire"
)

// queueRoutes are not Pulsar's. They are typed forms of a subscription's properties.
func (rs routes) queueRoutes() []route {
	return []route{
		{pattern: "GET " + subscriptionPath + "/queue", needs: service.Consume, summary: "Get a subscription's settings", answer: rs.getQueue, gives: queuewire.Shown{}},
		{
			pattern: "PUT " + subscriptionPath + "/queue", needs: service.Consume, summary: "Replace a subscription's settings",
			answer: rs.setQueue, takes: queuewire.Settings{}, audited: true,
		},
		{
			pattern: "DELETE " + subscriptionPath + "/queue", needs: service.Consume, summary: "Remove a subscription's settings",
			answer: func(c call) (any, error) { return rs.editQueue(c, func(queue.Settings) *queue.Settings { return nil }) },
		},
		{
			pattern: "POST " + subscriptionPath + "/bindings", needs: service.Consume, summary: "Add and remove a subscription's bindings",
			answer: rs.rebind, takes: queuewire.Rebind{}, audited: true,
		},
	}
}

func (rs routes) settingsOf(c call) (*queuewire.Settings, error) {
	count, err := rs.partitionsOf(c)
	if err != nil {
		return nil, err
	}
	c, topic := c.as(http.MethodGet, subscriptionAction(c.subscription)+"/queue"), c.topic
	if count > 0 {
		topic = partitionOf(topic, 0)
	}
	shown, err := fanOut[queuewire.Shown]{here: loaded(rs, c, func(t *service.Topic) (queuewire.Shown, error) {
		settings, err := t.Settings(c.subscription)
		return queuewire.Shown{Queue: queuewire.JSONOf(settings)}, err
	})}.one(rs, c, topic)
	return shown.Queue, err
}

func (rs routes) getQueue(c call) (any, error) {
	settings, err := rs.settingsOf(c)
	return queuewire.Shown{Queue: settings}, err
}

func (rs routes) editQueue(c call, change func(queue.Settings) *queue.Settings) (any, error) {
	return rs.onSubscription(c, func(t *service.Topic) error { return t.EditSettings(c.subscription, c.who.Role, change) })
}

func (rs routes) setQueue(c call) (any, error) {
	var wanted queuewire.Settings
	if err := c.needStrictly(&wanted, "a JSON object of settings"); err != nil {
		return nil, err
	}
	settings, err := wanted.Parse()
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "%v", err)
	} else if err := rs.service.CheckSettings(c.Context(), c.who, settings.Properties()); err != nil {
		return nil, err
	}
	return rs.editQueue(c, func(queue.Settings) *queue.Settings { return settings })
}

func (rs routes) rebind(c call) (any, error) {
	var wanted queuewire.Rebind
	if err := c.needStrictly(&wanted, `{"add": [bindings], "remove": [bindings]}`); err != nil {
		return nil, err
	}
	for _, bindings := range [][]queue.Binding{wanted.Add, wanted.Remove} {
		if err := (&queue.Settings{Bindings: bindings}).Check(); err != nil {
			return nil, refusal.New(refusal.Invalid, "%v", err)
		}
	}
	return rs.editQueue(c, func(settings queue.Settings) *queue.Settings {
		settings.Unbind(wanted.Remove...)
		settings.Bind(wanted.Add...)
		return &settings
	})
}
