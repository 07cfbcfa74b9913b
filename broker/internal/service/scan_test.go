package service

import (
	"testing"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzPlace(f *testing.F) {
	f.Add(place{1, topic.Span{First: 2, End: 9}, 3}.String())
	f.Fuzz(func(t *testing.T, token string) {
		frugal.Check(t, len(token), 0, func() {
			at, err := parsePlace(token, func() (topic.Span, error) { return topic.Span{}, nil })
			if err == nil && token != "" && (at.String() != token || at.First < 0 || at.member < 0) {
				t.Fatalf("%q is read as %+v", token, at)
			}
		})
	})
}
