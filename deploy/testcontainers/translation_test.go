package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func settingsOf(text string) map[string]string {
	return settingsAmong(strings.Fields(text), settingPrefix)
}

const tokenAuth = "authenticationEnabled=true superUserRoles=root authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken "

func TestSettingsBecomeFlags(t *testing.T) {
	for settings, flag := range map[string]string{
		"webServicePort=8081 bindAddress=::":                                  "--http-addr=[::]:8081",
		"maxProducersPerTopic=0":                                              "--max-producers=none",
		"managedLedgerOffloadThresholdInSeconds=-1":                           "--offload-age=never",
		"allowAutoTopicCreation=False allowAutoTopicCreationType=partitioned": "--auto-create-topics=false",
		"defaultRetentionTimeInMinutes=5":                                     "--retention=none",
		"defaultRetentionTimeInMinutes=5 defaultRetentionSizeInMB=-1":         "--retention=5m",
		"defaultRetentionTimeInMinutes=-1 defaultRetentionSizeInMB=-1":        "--retention=forever",
		"brokerDeleteInactiveTopicsEnabled=false":                             "--delete-inactive=off",
		"backlogQuotaDefaultLimitGB=0.5 backlogQuotaDefaultLimitBytes=7":      "--backlog-size=536870912B,then=hold",
		"clusterName=a PULSAR_PREFIX_clusterName=%s":                          "--cluster=%s",
		tokenAuth + "tokenPublicKey=file:///keys/public":                      "--auth-token-public-key=/keys/public",
	} {
		if got, err := translate(settingsOf(settings), t.TempDir()); err != nil || !slices.Contains(got.flags, flag) {
			t.Errorf("%s gives %q and %v; want %s", settings, got.flags, err, flag)
		}
	}
}

func TestEverySettingIsReportedAndNoSecretIs(t *testing.T) {
	const secret = "c2VjcmV0"
	given, keyDir := settingsOf(tokenAuth+"tokenSecretKey=data:;base64,"+secret+" brokerClientAuthenticationParameters="+secret+
		" transactionCoordinatorEnabled=false backlogQuotaDefaultRetentionPolicy=producer_exception tlsKeyFilePath=/key ttlDurationDefaultInSeconds=5"), t.TempDir()
	got, err := translate(given, keyDir)
	if key, _ := os.ReadFile(filepath.Join(keyDir, "tokenSecretKey")); err != nil || string(key) != "secret" {
		t.Fatalf("the key is %q, and the error %v", key, err)
	}
	report := strings.Join(got.report, "\n")
	for name := range given {
		if !strings.Contains(report, name) {
			t.Errorf("%s is not in the report:\n%s", name, report)
		}
	}
	for _, name := range []string{
		"brokerClientAuthenticationParameters", "transactionCoordinatorEnabled", "backlogQuotaDefaultRetentionPolicy", "tlsKeyFilePath", "authorizationEnabled",
	} {
		if !strings.Contains(report, "IGNORED "+name) {
			t.Errorf("%s is not reported as ignored:\n%s", name, report)
		}
	}
	if strings.Contains(report, secret) {
		t.Errorf("the report has a secret:\n%s", report)
	}
}

func TestSettingsThatCannotBeHonouredAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"maxProducersPerTopic=many":                                        `maxProducersPerTopic: "many" is not a whole number`,
		"brokerDeduplicationEnabled=yes":                                   `"yes" is none of true, false`,
		"brokerServicePortTls=6651":                                        "tlsCertificateFilePath: a port for TLS needs it",
		"authenticationEnabled=true":                                       "authenticationProviders: authenticationEnabled needs it",
		"authenticationEnabled=true authenticationProviders=com.acme.Auth": "nothing in place of com.acme.Auth",
		tokenAuth:                              "tokenSecretKey: its provider",
		tokenAuth + "tokenSecretKey=/no/file!": "neither a file nor base64",
	} {
		if _, err := translate(settingsOf(settings), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v; want %q", settings, err, want)
		}
	}
}
