# The systemd units; see docs/cluster.md. It comes after deploy/stack.mk.

.PHONY: test-systemd

test-systemd: image ## Verify the systemd units, and run their commands and sample settings; needs systemd-analyze, Docker and root
	go -C test/deploy test -count=1 ./systemd -image $(STACK_IMAGE)
