package main

import (
	"fmt"
	"testing"
)

func TestSlicesHoldEachTestOnce(t *testing.T) {
	var all []test
	for i := range 100 {
		all = append(all, test{Name: fmt.Sprint("p.Test", i)})
	}
	times := map[string]int{}
	for _, slice := range []string{"1/3", "2/3", "3/3"} {
		var s selection
		if err := s.setSlice(slice); err != nil {
			t.Fatal(err)
		}
		for _, chosen := range s.of(all) {
			times[chosen.Name]++
		}
	}
	for _, each := range all {
		if times[each.Name] != 1 {
			t.Errorf("%s is in %d slices", each.Name, times[each.Name])
		}
	}
	for _, slice := range []string{"0/3", "4/3", "1/0", "3", "a/b"} {
		if new(selection).setSlice(slice) == nil {
			t.Errorf("%s is accepted", slice)
		}
	}
}
