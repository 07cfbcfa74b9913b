// Package e2e tests the built binary from outside, with the stock Pulsar client, the
// command line, and hand-built frames for what no client would send.
//
// What several files share is in those named kit_*, which hold no test.
package e2e
