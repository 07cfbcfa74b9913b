//go:build stack

package stack

import (
	"archive/tar"
	"debug/elf"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/testkit"
)

// seaweedUser owns /data in the makers' image.
const seaweedUser = 1000

// buildStandIn makes an image with only what the stack needs of SeaweedFS's own: /usr/bin/weed, and /data.
func (p *project) buildStandIn() {
	t, weed := p.t, os.Getenv("WEED")
	if weed == "" {
		t.Fatal("WEED is not set; give `make test-stack` the path of SeaweedFS's binary for Linux")
	}
	p.importProgram(p.standIn(), "usr/bin/weed", weed, "data/", seaweedUser)
	p.checkStandInVersion()
}

// importProgram makes an image of a program that needs no shared library, and an empty directory that a user owns.
func (p *project) importProgram(image, path, program, directory string, user int) {
	t, files := p.t, map[string]string{path: program}
	if loader := p.loaderOf(program); loader != "" {
		files[strings.TrimPrefix(loader, "/")] = loader
	}
	load := p.command("docker", "import", "-", image)
	input, err := load.StdinPipe()
	testkit.Must(t, err)
	awaitLoad := start(t, load)
	archive := tar.NewWriter(input)
	err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: directory, Mode: 0o755, Uid: user, Gid: user})
	for name, source := range files {
		err = errors.Join(err, addProgram(archive, name, source))
	}
	testkit.Must(t, errors.Join(err, archive.Close(), input.Close()))
	awaitLoad()
}

func (p *project) standIn() string { return p.image + "-s3" }

// loaderOf is empty for a static program. One that is position-independent has a loader, even with no library.
func (p *project) loaderOf(program string) string {
	file, err := elf.Open(program)
	testkit.Must(p.t, err)
	defer func() { _ = file.Close() }()
	section := file.Section(".interp")
	if section == nil {
		return ""
	}
	path, err := section.Data()
	testkit.Must(p.t, err)
	return strings.TrimRight(string(path), "\x00")
}

func addProgram(archive *tar.Writer, name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

// checkStandInVersion keeps the pin and the tested binary from drifting apart.
func (p *project) checkStandInVersion() {
	images := p.run(append([]string{"env", "S3_IMAGE="}, p.composeArgs("config", "--images")...)...)
	pinned := regexp.MustCompile(`seaweedfs:([\d.]+)`).FindStringSubmatch(images)
	if pinned == nil {
		p.t.Fatalf("the stack pins no version of SeaweedFS:\n%s", images)
	}
	version := p.run("docker", "run", "--rm", "--network", "none", p.standIn(), "/usr/bin/weed", "version")
	if !slices.Contains(strings.Fields(version), pinned[1]) {
		p.t.Fatalf("the stack pins SeaweedFS %s, and WEED says %q", pinned[1], version)
	}
}
