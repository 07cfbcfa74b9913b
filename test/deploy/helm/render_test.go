package helm

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/varve-io/varve/internal/testkit"
)

const (
	chart       = "../../../deploy/helm/varve"
	releaseName = "varve"
)

var helmPath = flag.String("helm", "helm", "Helm's `program`")

// certificate is as much of cert-manager's type as the chart uses.
type certificate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SecretName string            `json:"secretName"`
		IssuerRef  map[string]string `json:"issuerRef"`
		CommonName string            `json:"commonName"`
		DNSNames   []string          `json:"dnsNames"`
		Usages     []string          `json:"usages"`
		PrivateKey map[string]any    `json:"privateKey"`
	} `json:"spec"`
}

// podMonitor is as much of the Prometheus Operator's type as the chart uses.
type podMonitor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector  metav1.LabelSelector `json:"selector"`
		Endpoints []map[string]any     `json:"podMetricsEndpoints"`
	} `json:"spec"`
}

// kinds are those that the chart may have, by API version.
var kinds = map[string]map[string]func() metav1.Object{
	"v1":                       {"Service": blank[corev1.Service], "ServiceAccount": blank[corev1.ServiceAccount], "Pod": blank[corev1.Pod]},
	"apps/v1":                  {"Deployment": blank[appsv1.Deployment], "StatefulSet": blank[appsv1.StatefulSet]},
	"batch/v1":                 {"Job": blank[batchv1.Job]},
	"policy/v1":                {"PodDisruptionBudget": blank[policyv1.PodDisruptionBudget]},
	"networking.k8s.io/v1":     {"NetworkPolicy": blank[networkingv1.NetworkPolicy]},
	"cert-manager.io/v1":       {"Certificate": blank[certificate]},
	"monitoring.coreos.com/v1": {"PodMonitor": blank[podMonitor]},
}

func blank[T any]() metav1.Object { return any(new(T)).(metav1.Object) }

// release is what Helm would apply, hooks included.
type release struct {
	namespace, notes string
	objects          []metav1.Object
}

func all[T metav1.Object](r *release) (found []T) {
	for _, object := range r.objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// helm has an empty home, so it knows no cluster but one that it is given.
func helm(t *testing.T, values string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(testkit.Context(t), *helmPath, append(args, "--values=-")...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(values)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("helm: %s%s", output, exit.Stderr)
	}
	return output, err
}

func render(t *testing.T, namespace, values string, running *release) *release {
	t.Helper()
	r, err := tryRender(t, namespace, values, running)
	testkit.Must(t, err)
	return r
}

// tryRender lets the chart look up the release that is running, which may be nil.
func tryRender(t *testing.T, namespace, values string, running *release) (*release, error) {
	api := httptest.NewServer(apiServer{running})
	defer api.Close()
	output, err := helm(t, values, "install", releaseName, chart, "--namespace", namespace,
		"--kube-apiserver", api.URL, "--dry-run=server", "--disable-openapi-validation", "--output=json")
	if err != nil {
		return nil, err
	}
	var result struct {
		Manifest string
		Hooks    []struct{ Manifest string }
		Info     struct{ Notes string }
	}
	testkit.Must(t, json.Unmarshal(output, &result))
	for _, hook := range result.Hooks {
		result.Manifest += "\n---\n" + hook.Manifest
	}
	r := &release{namespace: namespace, notes: result.Info.Notes}
	for _, document := range regexp.MustCompile(`(?m)^---$`).Split(result.Manifest, -1) {
		if strings.TrimSpace(document) != "" {
			r.objects = append(r.objects, decode(t, document))
		}
	}
	return r, nil
}

// decode refuses a field that is unknown, repeated or in the wrong case.
func decode(t *testing.T, document string) metav1.Object {
	text, err := yaml.YAMLToJSONStrict([]byte(document))
	testkit.Must(t, err)
	var header metav1.TypeMeta
	testkit.Must(t, json.Unmarshal(text, &header))
	newObject := kinds[header.APIVersion][header.Kind]
	if newObject == nil {
		t.Fatalf("unknown kind in:\n%s", document)
	}
	object := newObject()
	mistakes, err := strictjson.UnmarshalStrict(text, object)
	if err = errors.Join(append(mistakes, err)...); err != nil {
		t.Fatalf("%v in:\n%s", err, document)
	}
	return object
}

// apiServer answers Helm's discovery, and has a release's StatefulSets.
type apiServer struct{ running *release }

func (a apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := a.find(r.URL.Path)
	w.Header().Set("Content-Type", "application/json")
	if reply == nil {
		w.WriteHeader(http.StatusNotFound)
		reply = metav1.Status{Status: metav1.StatusFailure, Reason: metav1.StatusReasonNotFound, Code: http.StatusNotFound}
	}
	_ = json.NewEncoder(w).Encode(reply) // Helm reports a reply that is cut short.
}

func (a apiServer) find(asked string) any {
	var groups metav1.APIGroupList
	for version, inVersion := range kinds {
		if asked == "/api/"+version || asked == "/apis/"+version {
			list := metav1.APIResourceList{GroupVersion: version}
			for kind := range inVersion {
				list.APIResources = append(list.APIResources, metav1.APIResource{Kind: kind, Name: strings.ToLower(kind) + "s", Namespaced: true})
			}
			return list
		}
		if group := path.Dir(version); group != "." {
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: version, Version: "v1"}}})
		}
	}
	if a.running != nil {
		for _, set := range all[*appsv1.StatefulSet](a.running) {
			if asked == "/apis/apps/v1/namespaces/"+set.Namespace+"/statefulsets/"+set.Name {
				owned := set.DeepCopy()
				metav1.SetMetaDataAnnotation(&owned.ObjectMeta, "meta.helm.sh/release-name", releaseName)
				metav1.SetMetaDataAnnotation(&owned.ObjectMeta, "meta.helm.sh/release-namespace", set.Namespace)
				return owned
			}
		}
	}
	return map[string]any{
		"/version": map[string]string{"major": "1", "minor": "32", "gitVersion": "v1.32.3"},
		"/api":     metav1.APIVersions{Versions: []string{"v1"}},
		"/apis":    groups,
	}[asked]
}
