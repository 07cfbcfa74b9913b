# The Helm chart; see docs/kubernetes.md. It comes after deploy/stack.mk.

HELM ?= helm
TEST_HELM = go -C test/deploy test -count=1 ./helm -helm "$$(command -v '$(HELM)')" -varve '$(CURDIR)/bin/varve'

.PHONY: test-helm test-helm-pods test-helm-pods-ci

test-helm: build ## Lint and render the chart, and check its objects and refusals; needs Helm (HELM is its path)
	$(TEST_HELM) -skip '^TestPods'

test-helm-pods: image ## Run the chart's pods as containers; needs Helm, Docker and root
	$(TEST_HELM) -run '^TestPods' -image $(STACK_IMAGE)

test-helm-pods-ci: image ## The same, without replacing every pod and installing again
	$(TEST_HELM) -run '^TestPods' -image $(STACK_IMAGE) -short
