package helm

import (
	"flag"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

var varvePath = flag.String("varve", "../../../bin/varve", "the product's `binary`")

const securedValues = `
tls: {secretName: members, issuerRef: {name: own}}
auth: {tokenSecretName: signing, superusers: [root], adminTokenSecretName: admin}
`

// awkward would be expanded, or end its line, if it were not kept as text.
const awkward = "$(POD_IP) $$ {{ . }} \"'#: \n- --insecure"

var variants = map[string]string{
	"default":  "",
	"secured":  securedValues + "offload: {url: 's3://history/varve', endpoint: 'https://s3.example.com', region: eu-west-1, secretName: s3}",
	"one node": "{quorum: {ensemble: 1, write: 1, ack: 1}, broker: {replicas: 1}, bookie: {replicas: 1}, metastore: {replicas: 1}}",
	"the rest": `
image: {repository: example.com/varve, digest: "sha256:` + strings.Repeat("0", 64) + `", pullSecrets: [registry]}
ipv6: true
fullnameOverride: "no"
logFormat: text
metrics: {roles: [watcher], podMonitor: {enabled: true, brokerEndpoint: {basicAuth: {username: {name: a, key: b}, password: {name: a, key: c}}}}}
tls: {secretName: members, issuerRef: {name: own}, extraHosts: [varve.example.com]}
auth: {tokenPublicKeySecretName: a, passwordsSecretName: b, clientCASecretName: c, jwksURL: "https://example.com/keys", superusers: [root, ops]}
offload: {url: "s3://history", instanceRole: true}
service: {type: LoadBalancer, annotations: {a: b}, loadBalancerSourceRanges: [10.0.0.0/8]}
serviceAccount: {annotations: {a: b}}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
metastore: {external: ["a:2379", "b:2379"]}
bookie: {rack: zone, storage: {className: fast}, settings: {min-free: 2GiB}, resources: {limits: {memory: null}}}
broker:
  antiAffinity: required
  memoryBudget: 1GiB
  resources: {limits: {memory: 4Gi}}
  settings: {dedup: on, ledger-max-entries: 2000000, retention: 7d}
  nodeSelector: {pool: brokers}
  tolerations: [{operator: Exists}]
  nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
  priorityClassName: high
  podLabels: {team: a, app.kubernetes.io/component: other}
  podAnnotations: {a: b}
  extraEnv: [{name: GOGC, value: "200"}]
  extraVolumes: [{name: logs, emptyDir: {}}]
  extraVolumeMounts: [{name: logs, mountPath: /logs}]
`,
}

// workload is a Deployment or a StatefulSet, which alone has set.
type workload struct {
	name     string
	replicas int
	selector map[string]string
	template corev1.PodTemplateSpec
	set      *appsv1.StatefulSet
}

func (r *release) workloads() (found []workload) {
	for _, d := range all[*appsv1.Deployment](r) {
		found = append(found, workload{d.Name, int(*d.Spec.Replicas), d.Spec.Selector.MatchLabels, d.Spec.Template, nil})
	}
	for _, s := range all[*appsv1.StatefulSet](r) {
		found = append(found, workload{s.Name, int(*s.Spec.Replicas), s.Spec.Selector.MatchLabels, s.Spec.Template, s})
	}
	return found
}

func selects(selector, of map[string]string) bool {
	return labels.SelectorFromSet(selector).Matches(labels.Set(of))
}

func (r *release) selected(selector map[string]string) (names []string) {
	for _, w := range r.workloads() {
		if selects(selector, w.template.Labels) {
			names = append(names, w.name)
		}
	}
	for _, p := range all[*corev1.Pod](r) {
		if selects(selector, p.Labels) {
			names = append(names, p.Name)
		}
	}
	return names
}

func TestObjects(t *testing.T) {
	for name, values := range variants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, command := range [][]string{{"lint", "--strict", chart}, {"template", releaseName, chart}} {
				_, err := helm(t, values, command...)
				testkit.Must(t, err)
			}
			r := render(t, "shop", values, nil)
			if got, want := len(r.workloads()), map[bool]int{false: 3, true: 2}[strings.Contains(values, "external")]; got != want {
				t.Fatalf("%d workloads; want %d", got, want)
			}
			for _, w := range r.workloads() {
				checkWorkload(t, r, w)
				checkContainer(t, w)
				if w.set != nil {
					checkStorage(t, r, w)
				}
			}
		})
	}
}

func checkWorkload(t *testing.T, r *release, w workload) {
	isItsOwn := func(selector map[string]string) bool { return slices.Equal(r.selected(selector), []string{w.name}) }
	if !isItsOwn(w.selector) {
		t.Errorf("%s selects %q", w.name, r.selected(w.selector))
	}
	if !slices.ContainsFunc(all[*policyv1.PodDisruptionBudget](r), func(b *policyv1.PodDisruptionBudget) bool {
		return isItsOwn(b.Spec.Selector.MatchLabels) && b.Spec.MaxUnavailable.IntValue() == 1
	}) {
		t.Errorf("%s has no disruption budget of one", w.name)
	}
	apart := w.template.Spec.Affinity.PodAntiAffinity
	terms := apart.RequiredDuringSchedulingIgnoredDuringExecution
	if w.set == nil {
		terms = append(terms, apart.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm)
	}
	if len(terms) == 0 || terms[0].TopologyKey != corev1.LabelHostname || !isItsOwn(terms[0].LabelSelector.MatchLabels) {
		t.Errorf("%s is not kept on separate nodes: %v", w.name, apart)
	}
	services := slices.DeleteFunc(all[*corev1.Service](r), func(s *corev1.Service) bool { return !isItsOwn(s.Spec.Selector) })
	if len(services) != 1 {
		t.Fatalf("%s has %d services", w.name, len(services))
	}
	for _, port := range services[0].Spec.Ports {
		if portOf(w.template.Spec.Containers[0], port.TargetPort.String()) != port.Port {
			t.Errorf("%s has no port %s at %d", w.name, port.TargetPort.String(), port.Port)
		}
	}
}

func portOf(c corev1.Container, name string) int32 {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

func checkContainer(t *testing.T, w workload) {
	pod := w.template.Spec
	c, confined := pod.Containers[0], pod.Containers[0].SecurityContext
	if !*pod.SecurityContext.RunAsNonRoot || !*confined.ReadOnlyRootFilesystem || *confined.AllowPrivilegeEscalation || *pod.AutomountServiceAccountToken {
		t.Errorf("%s is not confined", w.name)
	}
	if w.set == nil && *pod.TerminationGracePeriodSeconds <= c.Lifecycle.PreStop.Sleep.Seconds+20 {
		t.Errorf("%s may be killed while it closes its topics", w.name)
	}
	if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.SubPath != "" }) {
		t.Errorf("%s would not see a Secret change", w.name)
	}
	// With --help it checks every flag and value, and starts nothing.
	args := expandAll(c.Args, map[string]string{"POD_IP": "10.1.2.3", "POD_NAME": w.name + "-0"})
	sandbox.Run(t, slices.Concat([]string{*varvePath}, args, []string{"--help"})...)
}

func checkStorage(t *testing.T, r *release, w workload) {
	spec := w.set.Spec
	if retain := appsv1.RetainPersistentVolumeClaimRetentionPolicyType; spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted != retain ||
		spec.PersistentVolumeClaimRetentionPolicy.WhenScaled != retain {
		t.Errorf("%s may delete its volumes", w.name)
	}
	if spec.PodManagementPolicy != appsv1.ParallelPodManagement {
		t.Errorf("%s waits for each pod before it starts the next", w.name)
	}
	if !slices.ContainsFunc(all[*networkingv1.NetworkPolicy](r), func(p *networkingv1.NetworkPolicy) bool {
		allowed := r.selected(p.Spec.Ingress[0].From[0].PodSelector.MatchLabels)
		return selects(p.Spec.PodSelector.MatchLabels, w.template.Labels) &&
			!slices.ContainsFunc(r.workloads(), func(peer workload) bool { return !slices.Contains(allowed, peer.name) })
	}) {
		t.Errorf("%s has no network policy that lets the other roles in", w.name)
	}
}

func TestValuesReachTheBrokerAsText(t *testing.T) {
	t.Parallel()
	values := securedValues + "image: {tag: 20261231}\nservice: {type: NodePort}\nbroker: {resources: {limits: {memory: 2Gi}}, settings: {max-topics: 3000000, auth-token-issuer: " + strconv.Quote(awkward) + "}}"
	broker := render(t, "shop", values, nil).workloads()[0].template.Spec.Containers[0]
	if broker.Image != "varve:20261231" {
		t.Errorf("the image is %s", broker.Image)
	}
	args := expandAll(broker.Args, map[string]string{"POD_IP": "10.1.2.3"})
	for _, want := range []string{"--auth-token-issuer=" + awkward, "--max-topics=3000000", "--memory-budget=512MiB", "--relay", "--log-format=json"} {
		if !slices.Contains(args, want) || slices.Contains(args, "--insecure") {
			t.Errorf("the arguments are %q; want %q, and no --insecure", args, want)
		}
	}
}

func TestPrometheusScrapesOneJobAndGivesItsTokenOnlyToBrokers(t *testing.T) {
	t.Parallel()
	r := render(t, "shop", securedValues+"metrics: {roles: [a, b], podMonitor: {enabled: true, labels: {release: watch}, tokenSecretName: scraper}}", nil)
	const common = `
port: http
interval: 15s
scheme: https
tlsConfig: {serverName: varve.shop.svc.cluster.local, ca: {secret: {name: members, key: ca.crt}}}
relabelings:
  - {action: replace, targetLabel: job, replacement: varve/shop/varve}
  - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
  - {action: labeldrop, regex: namespace}
`
	var want map[string][]map[string]any
	testkit.Must(t, yaml.Unmarshal([]byte("varve-bookie:\n-"+indented(common)+"\nvarve-broker:\n-"+indented(common+"authorization: {credentials: {name: scraper, key: token}}")), &want))
	got := map[string][]map[string]any{}
	for _, monitor := range all[*podMonitor](r) {
		if got[strings.Join(r.selected(monitor.Spec.Selector.MatchLabels), " ")] = monitor.Spec.Endpoints; monitor.Labels["release"] != "watch" {
			t.Errorf("%s has the labels %v", monitor.Name, monitor.Labels)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("it scrapes %v; want %v", got, want)
	}
	if args := r.workloads()[0].template.Spec.Containers[0].Args; !slices.Contains(args, "--metrics-roles=a,b") {
		t.Errorf("the broker's arguments are %q", args)
	}
	if !strings.Contains(r.notes, "https://varve.shop.svc.cluster.local:8080/console/") {
		t.Errorf("the notes lack the console:\n%s", r.notes)
	}
}

func indented(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }
