package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

const (
	backlogsPath = "/varve/broker/backlogs"
	// So many topics are looked into, and so many subscriptions listed.
	maxSuspects, maxBehind = 100, 50
	// A younger backlog is only what is on its way.
	behindAfter = 5 * time.Second
)

func (rs routes) behindRoutes() []route {
	return []route{
		{
			pattern: "GET /varve/behind", needs: service.Connect, summary: "List the subscriptions that are furthest behind, and why",
			answer: rs.behind, gives: behind{},
		},
		{
			pattern: "GET " + backlogsPath, needs: service.Connect, summary: "Get the bytes of the largest backlogs that this broker alone has loaded",
			answer: rs.ownBacklogs, gives: map[string]int64{},
		},
	}
}

type behind struct {
	Subscriptions []laggard `json:"subscriptions"`
	Problems      []string  `json:"problems"`
}

type laggard struct {
	Topic         string  `json:"topic"`
	Subscription  string  `json:"subscription"`
	Messages      int64   `json:"backlogMessages"`
	Bytes         int64   `json:"backlogBytes"`
	AgeMillis     int64   `json:"backlogAgeMillis"`
	Consumers     int     `json:"consumers"`
	RateIn        float64 `json:"msgRateIn"`
	RateOut       float64 `json:"msgRateOut"`
	LastAckMillis int64   `json:"lastAckedTimestamp"`
	// Reason is empty if nothing holds it back.
	Reason   string `json:"reason"`
	WaitsFor string `json:"waitsFor"`
}

func (rs routes) ownBacklogs(c call) (any, error) {
	all, err := rs.service.LoadedBacklogs(c.Context(), c.who, maxSuspects)
	bytes := map[string]int64{}
	for _, b := range all {
		bytes[b.Topic.String()] = b.Bytes
	}
	return bytes, err
}

// suspects are the topics with the largest backlogs. Looking loads one, which must not let the next take its place.
func (rs routes) suspects(c call) (topics map[names.Topic]bool, problems []string, err error) {
	loaded, ownErr := rs.service.LoadedBacklogs(c.Context(), c.who, maxSuspects)
	others, failures, err := askOthers[map[string]int64](rs, c, backlogsPath, nil)
	for _, ofBroker := range others {
		for text, bytes := range ofBroker {
			if name, err := names.ParseTopic(text); err == nil {
				loaded = append(loaded, service.Backlogged{Topic: name, Bytes: bytes})
			}
		}
	}
	ctx, cancel := context.WithTimeout(c.Context(), peerPatience)
	defer cancel()
	resting, restingErr := rs.service.RestingBacklogs(ctx, c.who, maxSuspects)
	if problems = uncounted(failures); restingErr != nil {
		problems = append(problems, "etcd has not answered, so the topics that are not loaded are not counted.")
	}
	topics = map[names.Topic]bool{}
	for _, b := range service.WorstFirst(append(loaded, resting...), maxSuspects) {
		topics[b.Topic] = true
	}
	return topics, problems, cmp.Or(ownErr, err)
}

func (rs routes) behind(c call) (any, error) {
	topics, problems, err := rs.suspects(c)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.Context(), 2*peerPatience)
	defer cancel()
	c = c.as(http.MethodGet, "stats")
	c.Request, c.needs = c.WithContext(ctx), service.Look
	c.URL = &url.URL{RawQuery: "excludePublishers=true"}

	found := behind{[]laggard{}, problems}
	var (
		mu     sync.Mutex
		asking errgroup.Group
	)
	asking.SetLimit(parallelTopics)
	for topic := range topics {
		asking.Go(func() error {
			stats, err := fanOut[topicStats]{here: loaded(rs, c, readStats)}.one(rs, c, topic)
			mu.Lock()
			defer mu.Unlock()
			if err != nil && statusOf(err) != http.StatusNotFound && len(found.Problems) < 5 {
				found.Problems = append(found.Problems, fmt.Sprintf("%v has a backlog, and cannot be looked into: %v.", topic, err))
			}
			for name, s := range stats.Subscriptions {
				if s.IsDurable && s.MsgBacklog > 0 && s.BacklogAgeMillis >= behindAfter.Milliseconds() {
					found.Subscriptions = append(found.Subscriptions, laggard{
						topic.String(), name, s.MsgBacklogInMessages, s.BacklogSize, s.BacklogAgeMillis, len(s.Consumers), stats.MsgRateIn, s.MsgRateOut, s.LastAckMillis, s.StalledReason, s.WaitsFor,
					})
				}
			}
			return nil
		})
	}
	_ = asking.Wait()
	slices.SortFunc(found.Subscriptions, func(a, b laggard) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Subscription, b.Subscription))
	})
	found.Subscriptions = found.Subscriptions[:min(len(found.Subscriptions), maxBehind)]
	return found, nil
}
