package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Rate is how many messages and bytes may pass in a period. Zero is no limit.
type Rate struct {
	Messages, Bytes int64
	Per             time.Duration
	// Relative is on top of what is being published.
	Relative bool
}

// Limits reports whether the rate limits anything.
func (r Rate) Limits() bool { return r.Messages > 0 || r.Bytes > 0 }

// Period is never zero.
func (r Rate) Period() time.Duration { return cmp.Or(r.Per, time.Second) }

var (
	rateMessages = partOf("messages", countKind, func(r *Rate) *int64 { return &r.Messages })
	rateBytes    = partOf("bytes", sizeKind, func(r *Rate) *int64 { return &r.Bytes })
	ratePer      = partOf("per", durationKind(time.Second), func(r *Rate) *time.Duration { return &r.Per })
	perSecond    = Rate{Per: time.Second}
)

// limitOf reads one of Pulsar's, where both 0 and -1 are none.
func limitOf(field string, limit int64, err *error) int64 {
	if limit < -1 {
		*err = fmt.Errorf("%s is %d, and must be positive, or -1 for no limit", field, limit)
	}
	return max(limit, 0)
}

func periodOf(seconds int32, err *error) time.Duration {
	return time.Duration(max(limitOf("ratePeriodInSecond", int64(seconds), err), 1)) * time.Second
}

type pulsarPublishRate struct {
	Messages int64 `json:"publishThrottlingRateInMsg"`
	Bytes    int64 `json:"publishThrottlingRateInByte"`
}

var publishRateKind = codec[Rate, pulsarPublishRate]{
	syntax: "messages, bytes or both, as in 1000,bytes=10MiB; or none", lossy: true,
	fromPulsar: func(p pulsarPublishRate) (r Rate, err error) {
		r.Messages, r.Bytes = limitOf("publishThrottlingRateInMsg", p.Messages, &err), limitOf("publishThrottlingRateInByte", p.Bytes, &err)
		return r, err
	},
	toPulsar: func(r Rate) pulsarPublishRate { return pulsarPublishRate{cmp.Or(r.Messages, -1), cmp.Or(r.Bytes, -1)} },
}.inParts(perSecond, rateMessages, rateBytes)

type pulsarDispatchRate struct {
	Messages int64 `json:"dispatchThrottlingRateInMsg"`
	Bytes    int64 `json:"dispatchThrottlingRateInByte"`
	Seconds  int32 `json:"ratePeriodInSecond"`
	Relative bool  `json:"relativeToPublishRate"`
}

var dispatchRateKind = codec[Rate, pulsarDispatchRate]{
	syntax: "messages, bytes or both, as in 1000,bytes=10MiB; with per=1m for another period, and relative=on for on top of what is published; or none", lossy: true,
	fromPulsar: func(p pulsarDispatchRate) (r Rate, err error) {
		r.Messages, r.Bytes = limitOf("dispatchThrottlingRateInMsg", p.Messages, &err), limitOf("dispatchThrottlingRateInByte", p.Bytes, &err)
		r.Per, r.Relative = periodOf(p.Seconds, &err), p.Relative
		return r, err
	},
	toPulsar: func(r Rate) pulsarDispatchRate {
		return pulsarDispatchRate{cmp.Or(r.Messages, -1), cmp.Or(r.Bytes, -1), int32(durationKind(time.Second).toPulsar(r.Period())), r.Relative}
	},
}.inParts(perSecond, rateMessages, rateBytes, ratePer, partOf("relative", switchKind, func(r *Rate) *bool { return &r.Relative }))

type pulsarSubscribeRate struct {
	Times   int64 `json:"subscribeThrottlingRatePerConsumer"`
	Seconds int32 `json:"ratePeriodInSecond"`
}

var subscribeRateKind = codec[Rate, pulsarSubscribeRate]{
	syntax: "a number, and another period if need be, as in 10,per=1m; or none", lossy: true,
	fromPulsar: func(p pulsarSubscribeRate) (r Rate, err error) {
		r.Messages, r.Per = limitOf("subscribeThrottlingRatePerConsumer", p.Times, &err), periodOf(p.Seconds, &err)
		return r, err
	},
	toPulsar: func(r Rate) pulsarSubscribeRate {
		return pulsarSubscribeRate{cmp.Or(r.Messages, -1), int32(durationKind(time.Second).toPulsar(r.Period()))}
	},
}.inParts(perSecond, partOf("times", countKind, func(r *Rate) *int64 { return &r.Messages }), ratePer)

// Quota is a limit on a backlog, and what happens past it.
type Quota[T ~int64] struct {
	Limit T
	Then  string
}

// What happens past a Quota.
const (
	// Hold keeps producers waiting.
	Hold = "hold"
	// Reject fails their sends.
	Reject = "reject"
	// Evict acknowledges the oldest entries.
	Evict = "evict"
)

var (
	outcomes       = []string{Hold, Reject, Evict}
	pulsarOutcomes = []string{"producer_request_hold", "producer_exception", "consumer_backlog_eviction"}
)

type pulsarQuota struct {
	Bytes   int64  `json:"limitSize"`
	Seconds int64  `json:"limitTime"`
	Policy  string `json:"policy"`
}

// UnmarshalJSON also takes limit, which limitSize was once called.
func (p *pulsarQuota) UnmarshalJSON(body []byte) error {
	type fields pulsarQuota
	var old struct{ Limit json.Number }
	if err := errors.Join(json.Unmarshal(body, (*fields)(p)), json.Unmarshal(body, &old)); err != nil {
		return err
	}
	if bytes, err := old.Limit.Int64(); err == nil && p.Bytes == 0 {
		p.Bytes = bytes
	}
	return nil
}

func quotaKind[T ~int64](example string, limit codec[T, int64], name string, field func(*pulsarQuota) *int64) codec[Quota[T], pulsarQuota] {
	return codec[Quota[T], pulsarQuota]{
		syntax: "a limit, and then=hold (the default), reject or evict, as in " + example + ",then=evict; or none", lossy: true,
		fromPulsar: func(p pulsarQuota) (q Quota[T], err error) {
			i := slices.Index(pulsarOutcomes, p.Policy)
			if i < 0 {
				return q, fmt.Errorf("policy must be one of %v", pulsarOutcomes)
			}
			count := limitOf(name, *field(&p), &err)
			value, scaleErr := limit.fromPulsar(count)
			return Quota[T]{value, outcomes[i]}, errors.Join(err, scaleErr)
		},
		toPulsar: func(q Quota[T]) pulsarQuota {
			p := pulsarQuota{Bytes: -1, Seconds: -1, Policy: pulsarOutcomes[slices.Index(outcomes, q.Then)]}
			*field(&p) = cmp.Or(limit.toPulsar(q.Limit), -1)
			return p
		},
	}.inParts(Quota[T]{Then: Hold},
		partOf("limit", limit, func(q *Quota[T]) *T { return &q.Limit }),
		partOf("then", choiceKind(outcomes...), func(q *Quota[T]) *string { return &q.Then }))
}

var (
	backlogSizeKind = quotaKind("10GiB", sizeKind, "limitSize", func(p *pulsarQuota) *int64 { return &p.Bytes })
	backlogAgeKind  = quotaKind("1h", durationKind(time.Second), "limitTime", func(p *pulsarQuota) *int64 { return &p.Seconds })
)
