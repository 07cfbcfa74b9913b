package message

import (
	"errors"
	"testing"
	"testing/synctest"
)

func TestEachMessageMustBeConfirmedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(*Receipts)
		passes bool
	}{
		"all":       {func(r *Receipts) { r.Add(2); r.Record(nil) }, true},
		"too few":   {func(r *Receipts) { r.Add(2) }, false},
		"too many":  {func(r *Receipts) { r.Add(4) }, false},
		"a refusal": {func(r *Receipts) { r.Record(errors.New("no")); r.Add(3) }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var r Receipts
			outcome := make(chan error)
			go func() { outcome <- r.Await(t.Context(), 3) }()
			synctest.Wait()
			c.answer(&r)
			if err := <-outcome; (err == nil) != c.passes {
				t.Errorf("%s gives the error %v", name, err)
			}
		})
	}
}

func TestAFullWindowHoldsThePublisher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Receipts
		if err := r.AwaitRoom(t.Context(), 15, 16); err != nil {
			t.Fatal(err)
		}
		outcome := make(chan error, 1)
		go func() { outcome <- r.AwaitRoom(t.Context(), 16, 16) }()
		if synctest.Wait(); len(outcome) > 0 {
			t.Fatal("it went on with nothing confirmed")
		}
		r.Add(3)
		if err := <-outcome; err != nil {
			t.Fatal(err)
		}
	})
}
