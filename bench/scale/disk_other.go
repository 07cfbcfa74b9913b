//go:build !linux

package main

// readModes is empty, since nothing here can empty the page cache.
var readModes map[string]int
