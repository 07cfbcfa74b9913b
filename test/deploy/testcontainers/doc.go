// Package testcontainers tests the image that stands in for Pulsar's, through Testcontainers' own
// Pulsar module. Run it with `make test-testcontainers`.
package testcontainers
