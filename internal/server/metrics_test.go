package server

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

func TestScrapesThatWaitShareOneGatheringWhichIsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const takes = 100 * time.Millisecond
		gathered, began := 0, time.Now()
		shared := shareGathering(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			gathered++
			<-time.After(takes)
			return make([]*dto.MetricFamily, gathered), nil
		}))
		var scrapes sync.WaitGroup
		scrape := func(want int) {
			scrapes.Go(func() {
				if families, _ := shared.Gather(); len(families) != want {
					t.Errorf("a scrape was given gathering %d; want %d", len(families), want)
				}
			})
		}
		scrape(1)
		synctest.Wait()
		for range 100 {
			scrape(2)
		}
		if scrapes.Wait(); time.Since(began) != 3*takes {
			t.Errorf("two gatherings and a rest took %v", time.Since(began))
		}
	})
}
