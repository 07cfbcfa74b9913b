package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestASeedFixesTheSchedule(t *testing.T) {
	short, long := Generate(7, time.Minute).String(), Generate(7, time.Hour).String()
	if len(long) <= len(short) || !strings.HasPrefix(long, short) {
		t.Errorf("the longer schedule does not start with:\n%s", short)
	}
	if short == Generate(8, time.Minute).String() {
		t.Error("two seeds give one schedule")
	}
}

func TestSchedulesHaveEveryFaultAndOverlap(t *testing.T) {
	s, overlaps := Generate(1, 3*time.Hour), 0
	for i, fault := range s.Faults[1:] {
		if before := s.Faults[i]; fault.At < before.At+before.For {
			overlaps++
		}
	}
	if overlaps < len(s.Faults)/4 {
		t.Errorf("only %d of %d faults overlap the one before", overlaps, len(s.Faults))
	}

	wanted := []string{"cut etcd-leader ->", "cut owner -> etcd0", "kill etcd-leader", "kill bookie0,bookie1,bookie2"}
	wanted = append(wanted, "cut owner -> store", "reject owner -> store", "cut broker0,broker1", "unavailable store", "slow store, by 3s")
	for _, kind := range []Kind{Kill, KillTwice, Stop, Freeze, Cut, Drop, Block, Reject, Throttle} {
		for _, role := range []Role{Etcd, Bookie, Broker} {
			wanted = append(wanted, string(kind)+" "+role.Name(1))
		}
	}
	for _, link := range [][2]string{{"broker0", "bookie1"}, {"broker0", "etcd1"}, {"broker0", "broker1"}, {"bookie0", "etcd1"}, {"etcd0", "etcd1"}, {Clients, "broker1"}} {
		wanted = append(wanted, "drop "+link[0]+" -> "+link[1], "drop "+link[1]+" -> "+link[0])
	}
	text := s.String()
	for _, fault := range wanted {
		if !strings.Contains(text, fault) {
			t.Errorf("there is no %q", fault)
		}
	}
}
