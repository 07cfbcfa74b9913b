module github.com/varve-io/varve/deploy/testcontainers

go 1.26.0

require mvdan.cc/sh/v3 v3.12.0

require (
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/term v0.32.0 // indirect
)
