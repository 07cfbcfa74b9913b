// Package helm tests the chart in deploy/helm with no Kubernetes. `make test-helm` checks what it
// renders, and `make test-helm-pods` runs that as containers.
package helm
