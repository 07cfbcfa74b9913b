// Package sectiontest fuzzes the sections of a topic's state.
package sectiontest

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

// Section is state.Section, less its tag.
type Section interface {
	Snapshot() []byte
	Delta() []byte
	Apply([]byte) error
}

// Subject is one kind of section.
type Subject[S Section] struct {
	New func() S
	// Stored is of the type that it is encoded as.
	Stored proto.Message
	// Use does what a topic would, and changes something. Its rounds count from 0, and the seeds come from the first few.
	Use func(t testing.TB, section S, round int)
}

// Fuzz restores a snapshot and a delta. What is accepted must be usable, and what it then saves must restore the same.
func (s Subject[S]) Fuzz(f *testing.F) {
	seed := s.New()
	for round := range 4 {
		snapshot := seed.Snapshot()
		s.Use(f, seed, round)
		f.Add(snapshot, seed.Delta())
	}
	f.Fuzz(func(t *testing.T, snapshot, delta []byte) {
		section := s.New()
		var err error
		frugal.Check(t, len(snapshot)+len(delta), 0, func() { err = replay(section, snapshot, delta) })
		if err != nil {
			return
		}
		s.wantRestored(t, section)
		before := section.Snapshot()
		s.Use(t, section, 4)
		if err := replay(s.New(), before, section.Delta()); err != nil {
			t.Fatalf("it cannot read its own delta: %v", err)
		}
		s.wantRestored(t, section)
	})
}

// replay leaves out what is empty, which is never stored.
func replay(into Section, records ...[]byte) error {
	for _, record := range records {
		if len(record) == 0 {
			continue
		} else if err := into.Apply(record); err != nil {
			return err
		}
	}
	return nil
}

// wantRestored goes twice, since a restore may pack a set in another way.
func (s Subject[S]) wantRestored(t *testing.T, section S) {
	t.Helper()
	var stored [2]proto.Message
	for i := range stored {
		snapshot := section.Snapshot()
		if section, stored[i] = s.New(), s.Stored.ProtoReflect().New().Interface(); replay(section, snapshot) != nil {
			t.Fatalf("it cannot read its own snapshot: %v", replay(s.New(), snapshot))
		}
		// Unlike the reflective decoder, this one takes names that are not UTF-8.
		if err := stored[i].(interface{ UnmarshalVT([]byte) error }).UnmarshalVT(section.Snapshot()); err != nil {
			t.Fatal(err)
		}
	}
	if !proto.Equal(stored[0], stored[1]) {
		t.Fatalf("a restore turns\n%v\ninto\n%v", stored[0], stored[1])
	}
}
