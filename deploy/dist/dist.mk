##@ Releasing
# See docs/install.md. It comes after deploy/stack.mk.

.PHONY: dist test-install test-install-ci test-install-image

DIST_DIR ?= dist
dist: ## Build the archives, images and checksums of a release in DIST_DIR (DIST_FLAGS=-help)
	go run ./deploy/dist -out '$(DIST_DIR)' -image '$(STACK_IMAGE)' $(DIST_FLAGS)
	@echo 'The image $(STACK_IMAGE) is in a file, and no Docker daemon has it until: docker load --input $(DIST_DIR)/varve-VERSION-image-ARCH.tar.gz'

TEST_INSTALL = go test -count=1 -timeout 60m -tags install ./test/install

test-install: ## Build a release twice and `go install` it, and run the quick start from each; needs Linux and git
	$(NEED_LINUX)
	$(TEST_INSTALL) -skip '^TestImage'

test-install-ci: ## The same for this machine's archive alone, with what is already compiled
	$(NEED_LINUX)
	$(TEST_INSTALL) -run '^TestArchive' -short

test-install-image: image ## Load the image of a release, compare it with the Dockerfile's, and run it; needs Docker
	$(NEED_LINUX)
	$(TEST_INSTALL) -run '^TestImage' -short -dockerfile-image '$(STACK_IMAGE)'
