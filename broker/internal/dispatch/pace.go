package dispatch

import (
	"time"

	"github.com/varve-io/varve/broker/internal/rate"
)

// longestPace is how soon a subscription that is held notices a change of policy.
const longestPace = 200 * time.Millisecond

// Pace is a limit on deliveries. The zero value is none.
type Pace struct {
	rate.Limit
	// Relative is on top of what is being published.
	Relative bool
}

func (p *Pace) wait(limiter *rate.Limiter, now time.Time) time.Duration {
	if p.Amount == (rate.Amount{}) {
		*limiter = rate.Limiter{}
		return 0
	}
	return limiter.Wait(p.Limit, now)
}

func (p *Pace) credit(limiter *rate.Limiter, messages, bytes int) {
	if p.Relative {
		limiter.Credit(messages, bytes)
	}
}

// Published is told of new entries once for the topic.
func (c *Config) Published(messages, bytes int) { c.TopicRate.credit(&c.limiter, messages, bytes) }

// Published is told of new entries before Wake is.
func (s *Subscription) Published(messages, bytes int) {
	s.config.SubscriptionRate.credit(&s.limiter, messages, bytes)
}

// mustWait also sees to it that the subscription is woken.
func (s *Subscription) mustWait(now time.Time) bool {
	c := s.config
	wait := max(c.TopicRate.wait(&c.limiter, now), c.SubscriptionRate.wait(&s.limiter, now))
	if s.paced = wait > 0; s.paced {
		c.Throttled()
		s.waiting = true
		c.Loop.After(min(wait, longestPace), func() {
			s.waiting = false
			s.Wake(nil)
		})
	}
	return s.paced
}
