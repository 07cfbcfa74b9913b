package export

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/names"
)

// maxNamespaces bounds those that have totals of their own. The rest share one.
const maxNamespaces = 500

// row is the series of one subject, in the order of its kind's families.
type row struct {
	values []float64
	reason string
	// resting means that it is not shown, and is kept only for its counters to go on from.
	resting bool
}

// sheet is what the last survey found, and what the next needs of it. It does no I/O.
type sheet struct {
	defaultCopies     int
	meters            meters
	named, namespaces choice

	rows map[subject]*row
	// loaded counts topics, by namespace.
	loaded     map[subject]int
	leftOut    map[kind]int
	unanswered int
}

func newSheet(room, defaultCopies int) *sheet {
	return &sheet{defaultCopies: defaultCopies, meters: meters{all: map[subject]*meter{}}, named: choice{room: room}, namespaces: choice{room: maxNamespaces}}
}

func (s *sheet) isNamed(it subject) bool {
	if it.kind == ofLink {
		it = subject{kind: ofTopic, topic: it.topic}
	}
	return s.named.has(it)
}

// choose is the first half of a survey. A topic that has not answered keeps its place and its meters.
func (s *sheet) choose(answers []answer, unanswered map[names.Topic]bool, now time.Time) {
	candidates, weights := make([]candidate, 0, 2*len(answers)), map[subject]float64{}
	for i := range answers {
		v, first := &answers[i].view, len(candidates)
		v.measure(&s.meters, now)
		candidates = v.candidates(candidates, now)
		weights[namespaceOf(v.Name)] += candidates[first].weight
	}
	maps.DeleteFunc(s.meters.all, func(it subject, m *meter) bool { return !m.read.Equal(now) && !unanswered[it.topic] })
	s.meters.surveyed = now

	var absent []candidate
	for it, before := range s.named.chosen {
		if unanswered[it.topic] {
			absent = append(absent, candidate{subject: it, cost: before.cost})
		}
	}
	slices.SortFunc(absent, func(a, b candidate) int { return a.compare(b.subject) })
	s.named.update(append(candidates, absent...), now)

	for name := range unanswered {
		weights[namespaceOf(name)] += 0
	}
	candidates = candidates[:0]
	for it, weight := range weights {
		candidates = append(candidates, candidate{subject: it, weight: weight, cost: 1})
	}
	s.namespaces.update(candidates, now)
}

func (s *sheet) namespaceFor(name names.Topic) subject {
	if namespace := namespaceOf(name); s.namespaces.has(namespace) {
		return namespace
	}
	return subject{}
}

// fill is the second half.
func (s *sheet) fill(answers []answer, unanswered map[names.Topic]bool, now time.Time) {
	before := s.rows
	s.rows, s.loaded, s.leftOut, s.unanswered = make(map[subject]*row, len(before)), map[subject]int{}, map[kind]int{}, len(unanswered)
	for name := range unanswered {
		s.loaded[s.namespaceFor(name)]++
	}
	for i := range answers {
		v := &answers[i].view
		namespace := s.namespaceFor(v.Name)
		place := func(it subject) subject {
			if s.isNamed(it) {
				return it
			}
			if s.leftOut[it.kind]++; it.kind == ofLink {
				return subject{ofLink, namespace.topic, it.name}
			}
			return subject{kind: it.kind, topic: namespace.topic}
		}
		s.loaded[namespace]++
		for j := range v.subscriptions {
			sub := &v.subscriptions[j]
			sub.ageSeconds = ageSeconds(sub.Lag, now)
			v.backlog, v.ageSeconds = v.backlog+float64(sub.Entries), max(v.ageSeconds, sub.ageSeconds)
			at := place(v.part(ofSubscription, sub.Name))
			if r := enter(s.rows, before, at, subscriptionFamilies, sub); !at.isRemainder() {
				r.reason = sub.Reason
				v.sentToNamed[messages] += sub.addedTo(messages)
				v.sentToNamed[bytes] += sub.addedTo(bytes)
			}
		}
		for j := range v.links {
			l := &v.links[j]
			l.ageSeconds = ageSeconds(l.Lag, now)
			enter(s.rows, before, place(v.part(ofLink, l.Cluster)), linkFamilies, l)
		}
		v.Copies = cmp.Or(v.Copies, s.defaultCopies)
		enter(s.rows, before, place(v.part(ofTopic, "")), topicFamilies, v)
	}
	s.keepCounters(before)
}

// keepCounters is for rows that will be back: those of a topic that has not answered, and a namespace's remainders.
// One that began again from zero could pass its old value between two scrapes, and so hide that it had.
func (s *sheet) keepCounters(before map[subject]*row) {
	for it, r := range before {
		if s.rows[it] == nil && (s.isNamed(it) || it.isRemainder() && s.loaded[subject{topic: it.topic}] > 0) {
			s.rows[it], r.resting = r, true
		}
	}
}

// enter folds a view into its row. Counters go on from the row that the last survey had.
func enter[T any](rows, before map[subject]*row, at subject, families []family[T], view *T) *row {
	r := rows[at]
	if r == nil {
		r = &row{values: make([]float64, len(families))}
		rows[at] = r
		if last := before[at]; last != nil {
			for i := range families {
				if families[i].isCounter() {
					r.values[i] = last.values[i]
				}
			}
		}
	}
	for i := range families {
		switch f := &families[i]; {
		case at.isRemainder() && (f.folding == unshared || f.folding == countedIfNamed):
			r.values[i] = math.NaN()
		case f.folding == greatest:
			r.values[i] = max(r.values[i], f.value(view))
		default:
			r.values[i] += f.value(view)
		}
	}
	return r
}

func (h *heading) isCounter() bool { return h.folding == counted || h.folding == countedIfNamed }

func (s *sheet) writeTo(p *page) {
	for _, it := range slices.SortedFunc(maps.Keys(s.rows), subject.compare) {
		r, labels := s.rows[it], it.labels()
		switch {
		case r.resting:
		case it.kind == ofTopic:
			writeRow(p, topicFamilies, labels, r)
		case it.kind == ofLink:
			writeRow(p, linkFamilies, labels, r)
		default:
			if writeRow(p, subscriptionFamilies, labels, r); r.reason != "" {
				p.gauge(waitingName, waitingHelp, p.labels(append(labels, "reason", r.reason)...), 1)
			}
		}
	}
	for _, it := range slices.SortedFunc(maps.Keys(s.loaded), subject.compare) {
		p.gauge("pulsar_topics_count", "Topics and partitions that are loaded.", p.labels(it.labels()...), float64(s.loaded[it]))
	}
	const leftOut, leftOutHelp = "varve_metrics_left_out", "Those that are only in their namespace's totals, for lack of room under --metrics-series."
	p.gauge(leftOut, leftOutHelp, p.labels("kind", "subscriptions"), float64(s.leftOut[ofSubscription]))
	p.gauge(leftOut, leftOutHelp, p.labels("kind", "topics"), float64(s.leftOut[ofTopic]))
	p.gauge("varve_metrics_unanswered_topics", "Loaded topics that did not answer in time, and are missing from these series.", p.labels(), float64(s.unanswered))
}

func writeRow[T any](p *page, families []family[T], labels []string, r *row) {
	shared := p.labels(labels...)
	for i, value := range r.values {
		if !math.IsNaN(value) {
			p.add(families[i].heading, shared, value)
		}
	}
}
