package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/queuewire"
)

// scanRoutes are not Pulsar's. Each call does one page, and gives the token for the next.
func (rs routes) scanRoutes() []route {
	return []route{
		{
			pattern: "GET " + topicPath + "/find", needs: service.Consume, summary: "Search a topic for messages, a page at a time",
			answer: persistentOnly(rs.find), query: "key property since until limit next decode", gives: queuewire.Page{},
		},
		{
			pattern: "POST " + subscriptionPath + "/redrive", needs: service.Consume, summary: "Return a subscription's dead letters to it, a page at a time",
			answer: persistentOnly(rs.redrive), query: "deadLetter from limit next", gives: queuewire.Page{},
		},
		{
			pattern: "POST " + topicPath + "/redrive", needs: service.Consume, summary: "Return the dead letters that this topic has of a subscription, a page at a time",
			answer: persistentOnly(rs.redriveFrom), query: "origin originSubscription before from limit next", gives: queuewire.Page{},
		},
	}
}

func errToken(token string) error {
	return refusal.New(refusal.Invalid, "%s is no token of a page", names.Quote(token))
}

// page goes through a topic's partitions in turn. The token of a partitioned topic begins with the one that it is at.
func (rs routes) page(c call, here func(t *service.Topic, name names.Topic, token string) (queuewire.Page, error)) (page queuewire.Page, err error) {
	count, err := rs.partitionsOf(c)
	if err != nil {
		return page, err
	}
	name, token, index := c.topic, c.URL.Query().Get("next"), uint64(0)
	if count > 0 {
		at, rest, _ := strings.Cut(cmp.Or(token, "0"), "p")
		if index, err = strconv.ParseUint(at, 10, 32); err != nil || index >= uint64(count) {
			return page, errToken(token)
		}
		name, token = partitionOf(c.topic, int(index)), rest
	}
	page, err = fanOut[queuewire.Page]{
		here: loaded(rs, c, func(t *service.Topic) (queuewire.Page, error) { return here(t, name, token) }),
	}.one(rs, c.withQuery(map[string]string{"next": token}), name)
	switch page.Partition, page.Partitions = uint32(index), max(count, 1); {
	case count > 0 && page.Next != "":
		page.Next = fmt.Sprint(index, "p", page.Next)
	case index+1 < uint64(count):
		page.Next = fmt.Sprint(index+1, "p")
	}
	return page, err
}

func (rs routes) find(c call) (any, error) {
	search, err := queuewire.ParseSearch(c.URL.Query())
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "%v", err)
	}
	limit, err := c.count("limit")
	if err != nil {
		return nil, err
	}
	return rs.page(c, func(t *service.Topic, _ names.Topic, token string) (queuewire.Page, error) {
		return rs.service.Find(c.Context(), t, search, token, limit, c.flag("decode"))
	})
}

// redrive finds the dead-letter topic. Its token begins with the time at which the redrive did.
func (rs routes) redrive(c call) (any, error) {
	settings, err := rs.settingsOf(c)
	if err != nil {
		return nil, err
	}
	target := c.URL.Query().Get("deadLetter")
	if target == "" && (settings == nil || settings.DeadLetter == "") {
		return nil, refusal.New(refusal.Invalid, "subscription %q of %v has no dead-letter topic; name the one that it had", c.subscription, c.topic)
	} else if target == "" {
		target = settings.DeadLetter
	}
	token := cmp.Or(c.URL.Query().Get("next"), fmt.Sprint(time.Now().UnixMilli()+1, "t"))
	before, rest, found := strings.Cut(token, "t")
	if !found {
		return nil, errToken(token)
	}
	there := c.as(http.MethodPost, "redrive").withQuery(map[string]string{"origin": c.topic.String(), "originSubscription": c.subscription, "before": before, "next": rest})
	if there.topic, err = service.ParseTopic(target); err != nil {
		return nil, err
	}
	there.subscription = ""
	if shape, err := rs.service.Describe(c.Context(), c.who, there.topic); err != nil || !shape.Exists {
		return queuewire.Page{Partitions: 1}, err // It is made for its first dead letter.
	}
	page, err := rs.redrivePage(there)
	if page.Next != "" {
		page.Next = before + "t" + page.Next
	}
	return page, err
}

func (rs routes) redriveFrom(c call) (any, error) { return rs.redrivePage(c) }

func (rs routes) redrivePage(c call) (page queuewire.Page, err error) {
	query := c.URL.Query()
	wanted := service.Redrive{Subscription: query.Get("originSubscription"), From: query.Get("from")}
	var originErr, limitErr error
	wanted.Origin, originErr = service.ParseTopic(query.Get("origin"))
	wanted.Limit, limitErr = c.count("limit")
	before, beforeErr := c.count("before")
	if err := cmp.Or(originErr, limitErr, beforeErr, service.CheckSubscription(wanted.Subscription)); err != nil {
		return page, err
	} else if before > 0 {
		wanted.Before = time.UnixMilli(before)
	}
	for _, action := range []service.Action{service.Consume, service.Produce} {
		if err := rs.service.Authorize(c.Context(), c.who, service.Request{Action: action, Target: policy.Target(wanted.Origin), Subscription: wanted.Subscription}); err != nil {
			return page, err
		}
	}
	// Once they are taken, they wait for it to exist.
	origin := c
	origin.topic, origin.subscription = wanted.Origin, wanted.Subscription
	if _, err := rs.settingsOf(origin); err != nil {
		return page, err
	}
	return rs.page(c, func(t *service.Topic, name names.Topic, token string) (queuewire.Page, error) {
		return rs.service.Redrive(c.Context(), c.who, t, name, wanted, token)
	})
}
