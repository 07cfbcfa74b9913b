package main

import (
	"slices"
	"testing"
)

func TestTenancyIsJudgedOnBothSidesOfTheQuotaAndOnlyOverAFullWindow(t *testing.T) {
	r, all := newResults(), tenancyWorkloads()
	r.samples[cell{all[0].name, varveName}] = []sample{{quotaPercent: 91, apartRatio: 1}, {quotaPercent: 109, apartRatio: 3}, {quotaPercent: 100, apartRatio: 2}}
	r.samples[cell{all[1].name, varveName}] = []sample{{quotaPercent: 89, apartRatio: 2.1}, {quotaPercent: 105, apartRatio: 2.1}}
	r.samples[cell{all[2].name, varveName}] = []sample{{quotaPercent: 95, apartRatio: 1, sharingRatio: 9}, {quotaPercent: 111, apartRatio: 1}}
	want := []string{"met", "missed", "missed", "not measured", "met", "missed", "met", "not measured"}
	if got := verdicts(tenancyTargetTable(r, fullWindow)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := verdicts(tenancyTargetTable(r, fullWindow-1)); !slices.Equal(got, slices.Repeat([]string{"not measured"}, len(want))) {
		t.Errorf("a shorter window gets %q", got)
	}
	if o, err := parseOptions(nil); err != nil || o.tenancyWindow() < fullWindow {
		t.Errorf("the default window is %v (error: %v)", o.tenancyWindow(), err)
	}
}
