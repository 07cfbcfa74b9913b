package helm

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

// pod has one container, as all of the chart's servers do.
type pod struct {
	*sandbox.Container
	name, subdomain string
	labels          map[string]string
	spec            corev1.PodSpec
	address         netip.Addr
	started         time.Time
	// ready is under the cluster's mutex.
	ready bool
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) as Kubernetes does.
func expand(text string, variables map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		} else if value, known := variables[found[2:len(found)-1]]; known {
			return value
		}
		return found
	})
}

func expandAll(texts []string, variables map[string]string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, expand(text, variables))
	}
	return expanded
}

// startPod gives it a new address. A StatefulSet's has a subdomain.
func (c *cluster) startPod(name, subdomain string, template corev1.PodTemplateSpec) *pod {
	if len(template.Spec.Containers) != 1 || len(template.Spec.InitContainers) > 0 {
		c.t.Fatalf("%s does not have just one container", name)
	}
	p := &pod{name: name, subdomain: subdomain, labels: template.Labels, spec: template.Spec}
	container, identity := p.spec.Containers[0], p.spec.SecurityContext
	var options []string
	p.address, options = c.network.Attach()
	options = append(options, "--hostname", name, "--memory", fmt.Sprint(container.Resources.Limits.Memory().Value()),
		fmt.Sprintf("--user=%d:%d", *identity.RunAsUser, *identity.RunAsGroup), fmt.Sprint("--group-add=", *identity.FSGroup),
		fmt.Sprint("--read-only=", *container.SecurityContext.ReadOnlyRootFilesystem),
		fmt.Sprint("--security-opt=no-new-privileges=", !*container.SecurityContext.AllowPrivilegeEscalation))
	for _, capability := range container.SecurityContext.Capabilities.Drop {
		options = append(options, "--cap-drop", string(capability))
	}
	if subdomain != "" {
		options = append(options, "--add-host", name+"."+c.serviceHost(subdomain)+":"+p.address.String())
	}
	variables := map[string]string{}
	for _, variable := range container.Env {
		variables[variable.Name] = c.valueOf(p, variable, variables)
		options = append(options, "--env", variable.Name+"="+variables[variable.Name])
	}
	for _, mount := range container.VolumeMounts {
		options = append(options, "--volume="+c.volume(p, mount.Name)+":"+mount.MountPath+map[bool]string{true: ":ro"}[mount.ReadOnly])
	}
	p.Container = sandbox.Start(c.t, name, options, append([]string{"varve"}, expandAll(container.Args, variables)...))
	p.started = time.Now()
	return p
}

func (c *cluster) valueOf(p *pod, variable corev1.EnvVar, earlier map[string]string) (value string) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return expand(variable.Value, earlier)
	case from.SecretKeyRef != nil:
		return string(c.secret(from.SecretKeyRef.Name, from.SecretKeyRef.Key))
	case from.FieldRef != nil:
		value = map[string]string{"metadata.name": p.name, "status.podIP": p.address.String(), "spec.nodeName": "node-of-" + p.name}[from.FieldRef.FieldPath]
	}
	if value == "" {
		c.t.Fatalf("%s has %s from an unknown source", p.name, variable.Name)
	}
	return value
}

func (c *cluster) secret(name, key string) []byte {
	content, found := c.secrets[name][key]
	if !found {
		c.t.Fatalf("there is no %s in the Secret %s", key, name)
	}
	return content
}

// volume returns a directory that root owns, and that the pod reaches only through its fsGroup.
func (c *cluster) volume(p *pod, name string) string {
	group, dir := int(*p.spec.SecurityContext.FSGroup), filepath.Join(c.dir, name+"-"+p.name)
	testkit.Must(c.t, os.MkdirAll(dir, 0o755))
	if i := slices.IndexFunc(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		source := p.spec.Volumes[i].Secret
		for _, item := range source.Items {
			path := filepath.Join(dir, item.Path)
			testkit.Must(c.t, os.WriteFile(path+".new", c.secret(source.SecretName, item.Key), os.FileMode(*cmp.Or(source.DefaultMode, new(int32(0o644))))))
			testkit.Must(c.t, os.Chown(path+".new", 0, group))
			testkit.Must(c.t, os.Rename(path+".new", path))
		}
		return dir
	}
	if !c.release.hasClaim(p.subdomain, name) {
		c.t.Fatalf("%s mounts %s, which is no volume", p.name, name)
	}
	testkit.Must(c.t, os.MkdirAll(filepath.Join(dir, "lost+found"), 0o700))
	testkit.Must(c.t, os.Chown(dir, 0, group))
	testkit.Must(c.t, os.Chmod(dir, 0o770|os.ModeSetgid))
	return dir
}

func (r *release) hasClaim(service, name string) bool {
	return slices.ContainsFunc(r.workloads(), func(w workload) bool {
		return w.set != nil && w.set.Spec.ServiceName == service &&
			slices.ContainsFunc(w.set.Spec.VolumeClaimTemplates, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name })
	})
}

// passes runs a probe as the kubelet does: at the pod's address, and with no check of its certificate.
func (p *pod) passes(probe *corev1.Probe) bool {
	if probe.Exec != nil {
		_, err := p.Exec("", probe.Exec.Command...)
		return err == nil
	}
	get := probe.HTTPGet
	url := fmt.Sprintf("%s://%s:%d%s", strings.ToLower(string(get.Scheme)), p.address, portOf(p.spec.Containers[0], get.Port.String()), get.Path)
	_, err := sandbox.Access{TLS: &tls.Config{InsecureSkipVerify: true}}.Call(http.MethodGet, url, "")
	return err == nil
}
