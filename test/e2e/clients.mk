.PHONY: test-clients test-clients-ci

JAVA_CLIENT_VERSION ?= 4.2.4
PYTHON_CLIENT_VERSION ?= 3.13.0
# Maven Central has pulsar-admin and pulsar-perf of fewer versions.
PULSAR_TOOLS_VERSION ?= 4.0.8

CLIENT_SOURCES := test/e2e/testdata/clients
CLIENT_CACHE := $(CURDIR)/.cache/clients
JAVA_CLIENT := $(CLIENT_CACHE)/java-$(JAVA_CLIENT_VERSION)
JAVA_SCENARIOS := $(JAVA_CLIENT)-scenarios
PYTHON_CLIENT := $(CLIENT_CACHE)/python-$(PYTHON_CLIENT_VERSION)
PULSAR_TOOLS := $(CLIENT_CACHE)/tools-$(PULSAR_TOOLS_VERSION)

# Copies the jars of the prerequisite, for the version of Pulsar that is its argument.
define resolve-jars
rm -rf '$@' '$@.part'
MAVEN_OPTS="-XX:TieredStopAtLevel=1 $$MAVEN_OPTS" mvn --quiet --batch-mode --file $< -Dpulsar.version=$(1) dependency:copy-dependencies -DoutputDirectory='$@.part'
mv '$@.part' '$@'
endef

$(JAVA_CLIENT): $(CLIENT_SOURCES)/java/pom.xml
	$(call resolve-jars,$(JAVA_CLIENT_VERSION))

$(PULSAR_TOOLS): $(CLIENT_SOURCES)/tools/pom.xml
	$(call resolve-jars,$(PULSAR_TOOLS_VERSION))

$(JAVA_SCENARIOS): $(wildcard $(CLIENT_SOURCES)/java/*.java) $(JAVA_CLIENT)
	rm -rf '$@' '$@.part'
	javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -proc:none -cp '$(JAVA_CLIENT)/*' -d '$@.part' $(CLIENT_SOURCES)/java/*.java
	mv '$@.part' '$@'

$(PYTHON_CLIENT):
	rm -rf '$@.part'
	python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-compile --target '$@.part' \
		pulsar-client==$(PYTHON_CLIENT_VERSION) fastavro==1.14.0
	mv '$@.part' '$@'

TEST_CLIENTS = go test -count=1 -timeout 20m -tags clients ./test/e2e \
	-java-class-path '$(JAVA_SCENARIOS):$(JAVA_CLIENT)/*' -python-packages '$(PYTHON_CLIENT)' -pulsar-tools '$(PULSAR_TOOLS)'

CLIENTS ?= Java|Python|Tools
SCENARIOS ?= .
test-clients: $(JAVA_SCENARIOS) $(PYTHON_CLIENT) $(PULSAR_TOOLS) ## Test with Apache's Java and Python clients and its tools (CLIENTS and SCENARIOS pick); needs Java 17, Maven and Python
	$(TEST_CLIENTS) -run '^TestClients($(CLIENTS))' -scenarios '$(SCENARIOS)'

# All of Python's, and those of Java's that need no second server and wait for no timer.
CI_SCENARIOS := ^[a-z]|^(Subscriptions|Queues|Readers|Compaction|Schemas)\.|^Transactions\.[^t]|^Admin\.(messages|statistics|topics)|^Security\.tokens
test-clients-ci: $(JAVA_SCENARIOS) $(PYTHON_CLIENT) ## Run a fixed slice of those, without the tools
	$(TEST_CLIENTS) -run '^TestClients(Java|Python)' -scenarios '$(CI_SCENARIOS)'
