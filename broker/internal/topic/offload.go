package topic

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/offload"
)

// maxOffloadPause is the longest wait before a step that failed is tried again.
const maxOffloadPause = 5 * time.Second

// offloading moves ledgers to objects one step at a time, beside upkeep, so that a slow store holds up nothing else.
type offloading struct {
	running  bool
	retry    alarm
	failures int
	err      error
	// settled are called once there is nothing to do for now.
	settled []func()
	// copied is when the object of copiedLedger was recorded.
	copiedLedger entry.LedgerID
	copied       time.Time
	// lost is a ledger whose object failed its check.
	lost entry.LedgerID
	// uploadsFirst keeps an object that cannot be checked from holding up the later ledgers.
	uploadsFirst bool
}

// needsThisLoad also holds after a failed check, since what that has found is not stored.
func (o *offloading) needsThisLoad() bool { return o.running || o.lost != 0 || o.uploadsFirst }

// uploadAt is when policy wants a ledger offloaded, if time alone will do that. bytes counts it and all later ones.
func uploadAt(p policy.Offload, end time.Time, bytes int64) (at time.Time, ever bool) {
	if p.Size >= 0 && bytes > p.Size {
		return time.Time{}, true
	}
	return end.Add(p.Age), p.Age >= 0
}

// WantsOffload reports whether a topic that is not loaded should be, to move a ledger.
func WantsOffload(record *metapb.Topic, p *policy.Resolved, tier *offload.Tier, now time.Time) bool {
	rest := record.GetRest()
	first, copied := rest.GetUnoffloaded(), rest.GetCopiedUnixMillis()
	if !tier.IsSetUp() || !p.Understood || first == nil && copied == 0 {
		return false
	}
	wanted := p.Offload()
	to, err := tier.Choose(wanted.To, wanted.Endpoint)
	if tier.IsBusy(to.String()) || tier.IsTroubled(to.String()) {
		return false
	}
	at, ever := uploadAt(wanted, time.UnixMilli(first.GetEndUnixMillis()), first.GetBytesAfter())
	return record.GetUpload() != nil || copied != 0 && wanted.Lag >= 0 && !now.Before(time.UnixMilli(copied).Add(wanted.Lag)) ||
		err == nil && first != nil && (rest.GetOffloadAsked() || ever && !now.Before(at))
}

func (t *Topic) restOffloading(rest *metapb.Rest) {
	if first, found := t.log.FirstIn(log.OnBookies); found {
		rest.Unoffloaded, rest.OffloadAsked = &metapb.Oldest{EndUnixMillis: first.EndMillis, BytesAfter: first.Bytes + first.BytesAfter}, t.isAsked(first)
	}
	if first, found := t.log.FirstIn(log.InBoth); found {
		// Where it is not known, it is taken to be long ago: that costs one load.
		if rest.CopiedUnixMillis = 1; t.offloading.copiedLedger == first.Ledger {
			rest.CopiedUnixMillis = t.offloading.copied.UnixMilli()
		}
	}
}

func (t *Topic) isAsked(s log.Segment) bool {
	return int64(s.End) <= t.claim.Record().GetOffloadAsked()
}

// isDueForUpload also sees to a round when time will make it so.
func (t *Topic) isDueForUpload(s log.Segment) bool {
	if t.isAsked(s) {
		return true
	}
	at, ever := uploadAt(t.policies.Offload(), time.UnixMilli(s.EndMillis), s.Bytes+s.BytesAfter)
	// One that is about to be trimmed is not worth it.
	return ever && (t.policies.Retention != policy.Retention{} || s.End > t.unconsumed()) && t.isDue(at)
}

// isOpenTooLong reports whether the open ledger has been quiet for the age at which it is to be offloaded.
func (t *Topic) isOpenTooLong(open log.Segment) bool {
	if !t.config.Log.Tier.IsSetUp() {
		return false
	}
	age := t.policies.Offload().Age
	return age >= 0 && t.isDue(time.UnixMilli(open.EndMillis).Add(max(age, quietBeforeClosing)))
}

func (t *Topic) advanceOffload() {
	o := &t.offloading
	if o.running {
		return
	}
	var next step
	if !t.closing && o.retry.timer == nil && t.policies.Understood && !t.config.InDoubt() {
		if next = t.nextOffloadStep(); next == nil {
			o.err, o.failures, o.lost, o.uploadsFirst = nil, 0, 0, false
		}
	}
	if next == nil {
		if t.closing || !o.needsThisLoad() {
			t.settle()
		}
		return
	}
	o.running = true
	next(func(err error) {
		if o.running = false; err != nil && !t.closing && !errors.Is(err, context.Canceled) {
			t.noteOffloadFailure(err)
		}
		t.loop.Post(t.advanceOffload)
	})
}

func (t *Topic) noteOffloadFailure(err error) {
	o := &t.offloading
	if o.err == nil {
		t.logger.Warn("cannot offload, and will try again", "error", err)
	}
	o.err, o.failures = err, o.failures+1
	o.retry.setBy(t.loop, t.loop.Now().Add(min(5*loop.Backoff(o.failures), maxOffloadPause)), t.advanceOffload)
}

func (t *Topic) nextToUpload() (next log.Segment, due bool) {
	next, found := t.log.FirstIn(log.OnBookies)
	return next, found && !next.Open && next.End <= t.visibleEnd() && t.isDueForUpload(next)
}

// nextOffloadStep puts freeing the bookies first, unless that has just failed.
func (t *Topic) nextOffloadStep() step {
	if !t.config.Log.Tier.IsSetUp() {
		return nil
	}
	o, wanted := &t.offloading, t.policies.Offload()
	next, due := t.nextToUpload()
	if first, found := t.log.FirstIn(log.InBoth); found && (!due || !o.uploadsFirst) {
		switch pending := t.claim.Record().GetUpload(); {
		case first.Ledger == o.lost || pending.GetLedger() == int64(first.Ledger):
			return t.upload(first)
		case first.Ledger != o.copiedLedger:
			return func(next func(error)) {
				t.log.Object(first.Ledger, func(object *metapb.Object, err error) {
					if err == nil {
						o.copiedLedger, o.copied = first.Ledger, time.UnixMilli(object.GetStoredUnixMillis())
					}
					next(err)
				})
			}
		case wanted.Lag >= 0 && t.isDue(o.copied.Add(wanted.Lag)):
			return t.release(first)
		}
	}
	if due {
		return t.upload(next)
	}
	if t.log.HasUpload() {
		return func(next func(error)) { t.log.SettleUpload(offload.Destination{}, next) }
	}
	return nil
}

func (t *Topic) upload(s log.Segment) step {
	return func(next func(error)) {
		o, wanted, recorded := &t.offloading, t.policies.Offload(), t.log.ObjectsRecorded()
		finish := func(err error) {
			switch stored := t.log.ObjectsRecorded() > recorded; {
			case stored && s.Place == log.InBoth:
				o.lost, o.copiedLedger, o.uploadsFirst = 0, 0, false
			case stored && !o.uploadsFirst:
				o.err, o.failures = nil, 0
			case stored || err != nil:
				o.uploadsFirst = false
			}
			next(err)
		}
		switch to, err := t.config.Log.Tier.Choose(wanted.To, wanted.Endpoint); {
		case err == nil:
			t.log.Upload(s, log.Target{Destination: to, Compress: wanted.Compress, Aborted: t.uncommitted.Aborted.Clone()}, t.config.Random(), finish)
		case t.log.HasUpload():
			t.log.SettleUpload(offload.Destination{}, finish)
		default:
			next(err)
		}
	}
}

func (t *Topic) release(s log.Segment) step {
	o := &t.offloading
	verify := func(next func(error)) {
		t.log.Object(s.Ledger, func(object *metapb.Object, err error) {
			if err != nil {
				next(err)
				return
			}
			t.log.Verify(object, func(err error) {
				wanted := t.policies.Offload()
				to, refused := t.config.Log.Tier.Choose(wanted.To, wanted.Endpoint)
				if offload.IsLost(err) || errors.Is(err, offload.ErrRefused) && refused == nil && to.String() != object.GetDestination() {
					t.logger.Error("an object has failed its check, and will be uploaded again from the bookies", "error", err)
					o.lost = s.Ledger
				}
				_, due := t.nextToUpload()
				o.uploadsFirst = err != nil && due && o.lost != s.Ledger
				next(err)
			})
		})
	}
	// No load is to need an object for its replay.
	save := func(next func(error)) {
		t.checkpoint()
		t.state.Sync(next)
	}
	return func(next func(error)) {
		inTurn([]step{verify, save}, func(err error) {
			if lag := t.policies.Offload().Lag; err != nil || t.closing || !t.policies.Understood || lag < 0 || !t.isDue(o.copied.Add(lag)) {
				next(err)
				return
			}
			o.err, o.failures = nil, 0
			t.log.Release(s, t.policies.While, next)
		})
	}
}
