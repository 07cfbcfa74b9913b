// Package systemd tests the units and sample settings of deploy/systemd. Run it with `make test-systemd`.
package systemd
