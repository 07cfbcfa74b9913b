package testcontainers

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	tc "github.com/testcontainers/testcontainers-go"
	module "github.com/testcontainers/testcontainers-go/modules/pulsar"
	"github.com/testcontainers/testcontainers-go/wait"
	"golang.org/x/crypto/bcrypt"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

// withSettings takes words of the form name=value.
func withSettings(words string) tc.ContainerCustomizer {
	environment := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		environment["PULSAR_PREFIX_"+name] = value
	}
	return tc.WithEnv(environment)
}

func TestSettingsAreInForceOrReported(t *testing.T) {
	t.Parallel()
	settings := `managedLedgerCacheSizeMB=64 maxMessageSize=1048576 keepAliveIntervalSeconds=20
		managedLedgerMaxEntriesPerLedger=10 managedLedgerMaxSizePerLedgerMbytes=1 managedLedgerMaxLedgerRolloverTimeMinutes=1
		allowAutoTopicCreationType=partitioned defaultNumPartitions=3 defaultRetentionTimeInMinutes=1440 defaultRetentionSizeInMB=1024
		brokerDeleteInactiveTopicsFrequencySeconds=7 brokerDeleteInactiveTopicsMode=delete_when_subscriptions_caught_up
		delayedDeliveryMaxDelayInMillis=7000 subscriptionTypesEnabled=Exclusive,Shared encryptionRequireOnProducer=true
		maxPublishRatePerTopicInMessages=7 maxPublishRatePerTopicInBytes=1024 dispatchThrottlingRatePerTopicInMsg=8
		dispatchThrottlingRatePerSubscriptionInByte=2048 subscribeThrottlingRatePerConsumer=9
		backlogQuotaDefaultLimitGB=2 backlogQuotaDefaultLimitSecond=7 backlogQuotaDefaultRetentionPolicy=consumer_backlog_eviction`
	want := map[string]string{
		"auto-create-topics": "on,partitions=3", "retention": "1d,1GiB", "delete-inactive": "7s,caught-up", "delayed-delivery": "on,max=7s",
		"subscription-types": "Exclusive,Shared", "encryption-required": "on", "publish-rate": "7,bytes=1KiB", "dispatch-rate": "8",
		"subscription-dispatch-rate": "bytes=2KiB", "subscribe-rate": "9,per=30s", "backlog-size": "2GiB,then=evict", "backlog-age": "7s,then=evict",
		"dedup": "on", "auto-create-subscriptions": "off",
	}
	settings += " brokerDeduplicationEnabled=true allowAutoSubscriptionCreation=false"
	// Whatever else the server knows by a name of Pulsar's, the image must read as the server does.
	for _, p := range policy.Table {
		if p.Pulsar.Setting != "" && want[p.Name] == "" {
			value, err := p.FromPulsar([]byte("7000"))
			testkit.Must(t, err)
			want[p.Name], settings = value, settings+" "+p.Pulsar.Setting+"=7000"
		}
	}
	s := start(t, withSettings(settings))
	reply, err := sandbox.Access{}.Call(http.MethodGet, s.adminURL+"/varve/policies/cluster", "")
	testkit.Must(t, err)
	var inForce []struct{ Name, Value string }
	testkit.Must(t, json.Unmarshal([]byte(reply), &inForce))
	for _, p := range inForce {
		if want[p.Name] == p.Value {
			delete(want, p.Name)
		}
	}
	if len(want) > 0 {
		t.Errorf("these are not in force: %v\n%s", want, reply)
	}
	s.wantInLog("IGNORED managedLedgerCacheSizeMB", "applied maxMessageSize as --max-message-size=1048576B")
}

func TestBadSettingEndsTheContainer(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"maxProducersPerTopic=many": "not a whole number", "maxMessageSize=99999999": "too large"} {
		container, err := module.Run(testkit.Context(t), *sandbox.Image, withSettings(setting), tc.WithWaitStrategy(wait.ForExit()))
		tc.CleanupContainer(t, container)
		testkit.Must(t, err)
		state, err := container.State(t.Context())
		if testkit.Must(t, err); state.ExitCode == 0 {
			t.Errorf("with %s it exits with 0", setting)
		}
		server{Container: container, t: t}.wantInLog(want)
	}
}

func TestAuthenticationAndTLS(t *testing.T) {
	t.Parallel()
	keys, clients := sandbox.NewKeys(t), testkit.NewAuthority(t)
	pair, root := keys.Member(t, "localhost", "127.0.0.1"), keys.Access(t, "root")
	hash, err := bcrypt.GenerateFromPassword([]byte("sesame"), bcrypt.MinCost)
	testkit.Must(t, err)
	var files []tc.ContainerFile
	for name, content := range map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key, "ca.crt": clients.Cert, "htpasswd": append([]byte("root:"), hash...)} {
		files = append(files, tc.ContainerFile{Reader: bytes.NewReader(content), ContainerFilePath: "/pulsar/" + name, FileMode: 0o644})
	}
	const provider = "org.apache.pulsar.broker.authentication.AuthenticationProvider"
	s := start(t, withSettings(`authenticationEnabled=true authorizationEnabled=true superUserRoles=root
		brokerServicePortTls=6651 webServicePortTls=8443 tlsCertificateFilePath=/pulsar/tls.crt tlsKeyFilePath=/pulsar/tls.key
		tlsTrustCertsFilePath=/pulsar/ca.crt basicAuthConf=file:///pulsar/htpasswd
		authenticationProviders=`+provider+"Token,"+provider+"Basic,"+provider+`Tls
		tokenSecretKey=data:;base64,`+base64.StdEncoding.EncodeToString(keys.TokenSecret)),
		tc.WithFiles(files...), tc.WithExposedPorts("6651/tcp", "8443/tcp"), tc.WithWaitStrategy(wait.ForLog("messaging service is ready")))
	url, err := s.PortEndpoint(t.Context(), "6651/tcp", "pulsar+ssl")
	testkit.Must(t, err)
	roundTrip(t, root, url)

	admin, err := s.PortEndpoint(t.Context(), "8443/tcp", "")
	testkit.Must(t, err)
	status := admin + "/varve/cluster"
	_, err = sandbox.Access{TLS: root.TLS}.Call(http.MethodGet, "https://"+status, "")
	testkit.WantError(t, err, "401")
	_, err = sandbox.Access{TLS: root.TLS}.Call(http.MethodGet, "https://root:sesame@"+status, "")
	testkit.Must(t, err)
	certified := clients.Trust(clients.Client("root", time.Hour))
	certified.RootCAs = root.TLS.RootCAs
	_, err = sandbox.Access{TLS: certified}.Call(http.MethodGet, "https://"+status, "")
	testkit.Must(t, err)
}
