// Package stack tests the image and the Compose stack of deploy/ on a real Docker daemon.
// Run it with `make test-stack`.
package stack
