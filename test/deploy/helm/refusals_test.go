package helm

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/varve-io/varve/internal/testkit"
)

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"bookie: {replica: 5}":                                   "replica",
		"brokers: {}":                                            "brokers",
		"broker: {replicas: 0}":                                  "replicas",
		"offload: {url: 's3://key:secret@bucket'}":               "url",
		"offload: {url: 'file:///tmp'}":                          "url",
		"bookie: {replicas: 2}":                                  "quorum.ensemble needs 3",
		"quorum: {ack: 4}":                                       "ensemble >= write >= ack",
		"fullnameOverride: " + strings.Repeat("a", 43):           "at most 42",
		"broker: {memoryBudget: 512MiB}":                         "a third of",
		"broker: {resources: {limits: {memory: 128Mi}}}":         "at least 256Mi",
		"bookie: {settings: {data-dir: /tmp}}":                   "bookie.settings cannot have data-dir",
		"auth: {tokenSecretName: a}":                             "needs auth.superusers",
		"auth: {superusers: [root]}":                             "no effect without authentication",
		"auth: {clientCASecretName: a, superusers: [root]}":      "need tls.secretName",
		"tls: {secretName: a, extraHosts: [b]}":                  "no effect without tls.issuerRef",
		"{service: {type: LoadBalancer}, tls: {secretName: a}}":  "needs authentication and TLS",
		"metrics: {roles: [a]}":                                  "no effect without authentication",
		"metrics: {podMonitor: {labels: {a: b}}}":                "no effect without enabled",
		securedValues + "metrics: {podMonitor: {enabled: true}}": "needs metrics.roles",
		"offload: {url: 's3://a'}":                               "either offload.secretName or offload.instanceRole",
		"offload: {secretName: a}":                               "no effect without offload.url",
	} {
		if _, err := helm(t, values, "template", releaseName, chart); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v; want %q", values, err, want)
		}
	}
}

func TestUpgradesThatWouldBreakTheClusterAreRefused(t *testing.T) {
	t.Parallel()
	const offload = "offload: {url: 's3://a', secretName: b}\n"
	running := render(t, "shop", offload, nil)
	for values, want := range map[string]string{
		offload + "metastore: {replicas: 1}":          `from "3 members in cluster.local" to "1 members`,
		offload + "metastore: {external: ['a:2379']}": `to "external"`,
		offload + "clusterDomain: other":              `to "3 members in other"`,
		offload + "cluster: east":                     `cluster would change`,
		offload + "tls: {secretName: a}":              `tls would change from "off" to "on"`,
		"":                                            `offload would change from "s3://a" to ""`,
	} {
		_, err := tryRender(t, "shop", values, running)
		testkit.WantError(t, err, want)

		// The command that it names lets that one change through.
		command := regexp.MustCompile(`kubectl annotate -n shop statefulset (\S+) (\S+)-`).FindStringSubmatch(err.Error())
		sets := all[*appsv1.StatefulSet](running)
		prepared := sets[slices.IndexFunc(sets, func(s *appsv1.StatefulSet) bool { return s.Name == command[1] })].DeepCopy()
		delete(prepared.Annotations, command[2])
		render(t, "shop", values, &release{objects: []metav1.Object{prepared}})
	}
	render(t, "shop", offload, render(t, "shop", "", nil))
}

func TestOnlyTheBookiesThatGoAreEmptied(t *testing.T) {
	t.Parallel()
	running := render(t, "shop", "bookie: {replicas: 5}", nil)
	for values, want := range map[string][]string{"bookie: {replicas: 6}": nil, "bookie: {replicas: 5}": nil, "": {"varve-bookie-3", "varve-bookie-4"}} {
		var emptied []string
		for _, job := range all[*batchv1.Job](render(t, "shop", values, running)) {
			if hook := job.Annotations["helm.sh/hook"]; hook != "pre-upgrade" {
				t.Errorf("the job's hook is %q", hook)
			}
			for _, c := range job.Spec.Template.Spec.Containers {
				pod, _, _ := strings.Cut(c.Args[2], ".")
				emptied = append(emptied, pod)
			}
		}
		if !slices.Equal(emptied, want) {
			t.Errorf("%q empties %q; want %q", values, emptied, want)
		}
	}
	_, err := tryRender(t, "shop", "auth: {tokenSecretName: a, superusers: [root]}", running)
	testkit.WantError(t, err, "needs auth.adminTokenSecretName")
}
