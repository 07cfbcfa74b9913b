//go:build chaos && linux

package chaos

import (
	"testing"
	"time"

	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

func TestGeoFixedSeed(t *testing.T) {
	t.Parallel()
	runGeoSeed(t, schedule.DenseLinkedSeed, schedule.DenseLinkedLength)
}

func TestGeoLong(t *testing.T) { runLong(t, runGeoSeed) }

func runGeoSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.GenerateLinked(seed, length)
	explainFailure(t, "chaos-geo", seed, length, plan)
	p := startPair(t, [2]cluster.Config{configOf(seed, plan[0]), configOf(seed, plan[1])})
	parts := p.startOn(deduplicates(seed), workload.Topic{Name: "red"}, workload.Topic{Name: "blue", Partitions: 2})
	for _, r := range p {
		if deduplicates(seed) {
			r.startActors(workload.Impatient, workload.ChunkedMix(workload.Topic{Name: "amber", Deduplicated: true, Origin: r.Name})...)
		}
	}
	p.link()
	var least [2]int
	for side, r := range p {
		r.awaitProgress()
		// Its producers offer about 180 a second.
		least[side] = r.confirmedSince(0) + 10*int(length.Seconds())
	}
	p.apply(plan, parts)
	p.heal()
	p.verify(least)
}

// startOn returns the name of each plain topic and partition, on all of which a consumer roams.
func (p pair) startOn(deduplicated bool, topics ...workload.Topic) (parts []string) {
	for _, topic := range topics {
		parts = append(parts, topic.Parts()...)
	}
	var actors [2][]workload.Actor
	for _, part := range parts {
		for side, half := range workload.Roamer(part) {
			actors[side] = append(actors[side], half)
		}
	}
	for side, r := range p {
		for _, topic := range topics {
			topic.Deduplicated, topic.Origin = deduplicated, r.Name
			r.create(topic)
			actors[side] = append(actors[side], workload.LinkedMix(topic)...)
		}
		r.startActors(workload.Impatient, actors[side]...)
	}
	return parts
}
