package service

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongListIsSharedAndAShortOneIsAlwaysFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			c       costly[int]
			made    int
			length  = 1
			failure error
		)
		want := func(version int, wait time.Duration) {
			t.Helper()
			began := time.Now()
			items, _ := c.get(t.Context(), func(context.Context) ([]int, error) {
				time.Sleep(time.Second)
				made++
				return append([]int{made}, make([]int, length-1)...), failure
			})
			if items[0] != version || time.Since(began) != wait {
				t.Fatalf("got list %d after %v; want %d after %v", items[0], time.Since(began), version, wait)
			}
		}
		pass := func(d time.Duration) {
			time.Sleep(d)
			synctest.Wait()
		}
		want(1, time.Second)
		length = cheapItems + 1
		want(2, time.Second)
		pass(8 * time.Second)
		want(2, 0)
		pass(2 * time.Second)
		want(2, 0) // This one has the next made.
		pass(time.Second)
		want(3, 0)

		pass(costlyFor)
		want(4, time.Second)
		pass(10 * time.Second)
		failure = errors.New("etcd is away")
		want(4, 0)
		pass(time.Second)
		want(6, time.Second) // What could not be renewed is not passed off as current.
	})
}
