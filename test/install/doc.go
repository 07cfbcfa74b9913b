// Package install tests what docs/install.md promises: the files of `make dist`, and `go install`.
// Run it with `make test-install`.
package install
