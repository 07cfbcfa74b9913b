package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestVariablesAreAddedToTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "standalone.conf")
	if err := os.WriteFile(path, []byte("# a=b\nkeptAsItIs = 1\nclusterName=old"), 0o600); err != nil {
		t.Fatal(err)
	}
	environment := []string{"PATH=/bin", "http_proxy=x", "PULSAR_MEM=1g", "PULSAR_PREFIX_clusterName=a=b $c", "maxMessageSize=9"}
	if err := applyEnvironment([]string{path}, environment); err != nil {
		t.Fatal(err)
	}
	got, err := readConf(path)
	if want := map[string]string{"keptAsItIs": "1", "clusterName": "a=b $c", "maxMessageSize": "9"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("the file has %q, and the error is %v", got, err)
	}
	if report := unusedVariables(append(environment, "PULSAR_PREFIX_cameLate=1"), got); len(report) != 2 ||
		!strings.Contains(report[0], "cameLate") || !strings.Contains(report[1], "PULSAR_MEM") {
		t.Errorf("the unused variables are %q", report)
	}
	if err := applyEnvironment([]string{path}, []string{"clusterName=a\nauthenticationEnabled=false"}); err == nil {
		t.Error("a value of two lines was taken for two settings")
	}
}
