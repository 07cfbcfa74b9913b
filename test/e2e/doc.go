// Package e2e tests the built binary from outside, with the stock Pulsar client, the
// command line, and hand-built frames for what no client would send.
package e2e
