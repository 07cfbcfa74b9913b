package server

import "testing"

func TestOnlyAnIPAddressIsNamedInTheDomain(t *testing.T) {
	for _, c := range []struct{ domain, address, want string }{
		{"pods.test", "10.1.2.3:6650", "10-1-2-3.pods.test:6650"},
		{"pods.test", "[fd00::7]:6650", "fd00--7.pods.test:6650"},
		{"pods.test", "a.example.com:6650", "a.example.com:6650"},
		{"", "10.1.2.3:6650", "10.1.2.3:6650"},
	} {
		if got := nameIn(c.domain, c.address); got != c.want {
			t.Errorf("%s in %q is %s; want %s", c.address, c.domain, got, c.want)
		}
	}
}
