module github.com/varve-io/varve/test/conformance

go 1.26.0

require golang.org/x/sys v0.50.0
