package topic

import (
	"testing"
	"time"
)

func TestOnlyATopicWithoutClientsLeavesACrowdedBrokerEarly(t *testing.T) {
	for _, c := range []struct {
		loaded          int64
		hasClient       bool
		idleAfter, want time.Duration
	}{
		{crowd, false, time.Hour, time.Hour}, {crowd + 1, true, time.Hour, time.Hour},
		{crowd + 1, false, time.Hour, crowdedIdleAfter}, {crowd + 1, false, time.Second, time.Second},
	} {
		topic := &Topic{config: &Config{IdleAfter: c.idleAfter, Metrics: NewMetrics(nil)}, lastActive: time.Now()}
		if topic.config.Metrics.loaded.Store(c.loaded); c.hasClient {
			topic.producers = map[string]*Producer{"p": {}}
		}
		if got := topic.idleAt().Sub(topic.lastActive); got != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
