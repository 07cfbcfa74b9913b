//go:build install && linux

package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/testkit"
)

const binaryInImage = "usr/local/bin/varve"

var dockerfileImage = flag.String("dockerfile-image", "varve:dev", "the `image` that make image built")

func (r release) checkImage(t *testing.T, arch string, binary []byte) {
	files := untar(t, gunzip(t, r.path("image-"+arch)))
	var manifest []struct {
		Config           string
		RepoTags, Layers []string
	}
	testkit.Must(t, json.Unmarshal(files["manifest.json"].content, &manifest))
	image := manifest[0]
	for user, name := range map[string]string{
		"the chart": imageOfChart(t), "the Compose file": imageOfCompose(t), "the manual": "varve:" + strings.ReplaceAll(r.version, "+", "-"),
	} {
		if !slices.Contains(image.RepoTags, name) {
			t.Errorf("%s names the image %s, and make dist names it %q", user, name, image.RepoTags)
		}
	}
	var config struct{ OS, Architecture string }
	testkit.Must(t, json.Unmarshal(files[image.Config].content, &config))
	if config.OS != "linux" || config.Architecture != arch {
		t.Errorf("the image for %s says that it is for %v", arch, config)
	}
	if !bytes.Equal(untar(t, files[image.Layers[0]].content)[binaryInImage].content, binary) {
		t.Errorf("the image for %s has another binary than the archive", arch)
	}
}

func readYAML(t *testing.T, path string, into any) {
	testkit.Must(t, yaml.Unmarshal(read(t, filepath.Join(checkout, path)), into))
}

func imageOfChart(t *testing.T) string {
	var chart struct {
		AppVersion string `yaml:"appVersion"`
	}
	var values struct {
		Image struct{ Repository, Tag string }
	}
	readYAML(t, "deploy/helm/varve/Chart.yaml", &chart)
	readYAML(t, "deploy/helm/varve/values.yaml", &values)
	return values.Image.Repository + ":" + cmp.Or(values.Image.Tag, chart.AppVersion)
}

func imageOfCompose(t *testing.T) string {
	var compose struct {
		Services map[string]struct{ Image string }
	}
	readYAML(t, "deploy/compose.yaml", &compose)
	return regexp.MustCompile(`\$\{\w+:-(.*)\}`).ReplaceAllString(compose.Services["broker1"].Image, "$1")
}

func TestImageIsTheDockerfilesAndRuns(t *testing.T) {
	// A name of its own leaves a developer's images alone.
	name := fmt.Sprint("varve-install-", os.Getpid())
	r := quickRelease(t, "STACK_IMAGE="+name+":test")
	versioned := name + ":" + strings.ReplaceAll(r.version, "+", "-")
	docker(t, "load", "--input", r.path("image-"+runtime.GOARCH))
	t.Cleanup(func() { docker(t, "image", "rm", name+":test", versioned) })

	if got, want := describeImage(t, versioned), describeImage(t, *dockerfileImage); got != want {
		t.Errorf("make dist gives\n%s\nand the Dockerfile\n%s", got, want)
	}

	docker(t, "run", "--detach", "--name", name, "--network", "none", "--read-only", "--volume", "/data", versioned, "standalone", "--data-dir", "/data")
	t.Cleanup(func() { docker(t, "rm", "--force", "--volumes", name) })
	testkit.Eventually(t, "the server is ready", func() bool { return exec.Command("docker", "exec", name, "varve", "ready").Run() == nil })
}

// docker has no context, since that of a test has ended when it cleans up.
func docker(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, exec.Command("docker", args...))
}

// describeImage gives how an image is started, and the files of its containers.
func describeImage(t *testing.T, image string) string {
	container := strings.TrimSpace(docker(t, "create", "--network", "none", image))
	defer docker(t, "rm", container)
	description := docker(t, "image", "inspect", "--format", "{{with .Config}}{{.User}} {{.Entrypoint}} {{.Env}}{{end}}", image)
	files := untar(t, []byte(docker(t, "export", container)))
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f := files[path]
		if path == binaryInImage {
			f.Size = 0 // The two are stamped at different times.
		}
		// What the group may do follows the umask of whoever ran make image.
		description += fmt.Sprintf("%s %d:%d %o %d\n", path, f.Uid, f.Gid, f.Mode&0o705, f.Size)
	}
	return description
}
