//go:build install && linux

package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/build"
	"github.com/varve-io/varve/internal/testkit"
)

const (
	thisPlatform = runtime.GOOS + "-" + runtime.GOARCH
	onlyThis     = "-platforms " + runtime.GOOS + "/" + runtime.GOARCH
	noticesName  = "THIRD-PARTY-NOTICES.txt"
)

// release is what `make dist` wrote.
type release struct{ dir, version string }

func (r release) path(kind string) string {
	return filepath.Join(r.dir, "varve-"+r.version+"-"+kind+".tar.gz")
}

// quickRelease is for this machine only, and is built in the checkout, where its packages are already compiled.
func quickRelease(t *testing.T, variables string) release {
	dir := t.TempDir()
	shell(t, checkout, `unset STACK_IMAGE; make dist DIST_DIR="$DIR" DIST_FLAGS='-quick `+onlyThis+`' `+variables, "DIR="+dir)
	found, err := filepath.Glob(release{dir, "*"}.path(thisPlatform))
	if err != nil || len(found) != 1 {
		t.Fatalf("the archives are %q: %v", found, err)
	}
	return release{dir, strings.TrimSuffix(strings.TrimPrefix(filepath.Base(found[0]), "varve-"), "-"+thisPlatform+".tar.gz")}
}

func TestArchives(t *testing.T) {
	if testing.Short() {
		r := quickRelease(t, "")
		r.check(t, thisPlatform)
		if got := reportOf(t, r.install(t)).Version; got != r.version {
			t.Errorf("the archive of %s holds %s", r.version, got)
		}
		return
	}
	origin, commit := newOrigin(t)
	shell(t, origin, "unset STACK_IMAGE; make dist")
	r := release{filepath.Join(origin, "dist"), tag}
	r.check(t, "linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64")
	wantReport(t, r.install(t), report{Version: tag, Commit: commit, Date: commitDate})

	again := shell(t, t.TempDir(), `unset STACK_IMAGE; umask 077; git clone -q --depth 1 "file://$ORIGIN" .; make dist >&2; cat dist/SHA256SUMS`,
		"ORIGIN="+origin, "TZ=Asia/Tokyo", "GOFLAGS=-tags=other", "CGO_ENABLED=1")
	if first := shell(t, r.dir, "cat SHA256SUMS"); again != first {
		t.Errorf("one build gave\n%s\nand another\n%s", first, again)
	}
}

// install follows the manual and then the README, and returns the path of the binary.
func (r release) install(t *testing.T) string {
	home := newHome(t)
	give(t, home, r.path(thisPlatform))
	give(t, home, filepath.Join(r.dir, "SHA256SUMS"))
	runQuickStart(t, home, commandsUnder(t, "docs/install.md", "## From an archive"), "VERSION="+r.version, "PLATFORM="+thisPlatform)
	return filepath.Join(home, ".local/bin/varve")
}

func (r release) check(t *testing.T, platforms ...string) {
	var want []string
	for _, platform := range platforms {
		folder := "varve-" + r.version + "-" + platform + "/"
		files := untar(t, gunzip(t, r.path(platform)))
		if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, []string{folder, folder + "README.md", folder + noticesName, folder + "varve"}) {
			t.Fatalf("the archive for %s holds %q", platform, got)
		}
		binary := files[folder+"varve"].content
		if got := platformInHeader(t, binary); got != platform {
			t.Errorf("the binary for %s has the header of %s", platform, got)
		}
		r.checkStamp(t, binary, string(files[folder+noticesName].content))
		want = append(want, filepath.Base(r.path(platform)))

		if arch, isLinux := strings.CutPrefix(platform, "linux-"); isLinux {
			r.checkImage(t, arch, binary)
			want = append(want, filepath.Base(r.path("image-"+arch)))
		}
	}
	slices.Sort(want)
	if got := shell(t, r.dir, "sha256sum --check --strict SHA256SUMS", "LC_ALL=C"); got != strings.Join(want, ": OK\n")+": OK" {
		t.Errorf("the checksums are of\n%s\nwant %q", got, want)
	}
	if entries, err := os.ReadDir(r.dir); err != nil || len(entries) != len(want)+1 {
		t.Errorf("the release holds %v: %v", entries, err)
	}
}

// checkStamp holds the notices against the linker's own list of modules.
func (r release) checkStamp(t *testing.T, binary []byte, notices string) {
	stamp, err := buildinfo.Read(bytes.NewReader(binary))
	testkit.Must(t, err)
	if got := build.Of(stamp).Version; got != r.version {
		t.Errorf("a binary of %s is stamped %s", r.version, got)
	}
	titles := []string{"Go " + stamp.GoVersion}
	for _, module := range stamp.Deps {
		titles = append(titles, module.Path+" "+module.Version)
	}
	rule := "\n" + strings.Repeat("=", 80) + "\n"
	for _, title := range titles {
		if !strings.Contains(notices, rule+title+rule+"\n--- ") {
			t.Errorf("the notices lack %s", title)
		}
	}
	if got := strings.Count(notices, rule+"\n--- "); got != len(titles) {
		t.Errorf("the notices are of %d components, and %d are linked", got, len(titles))
	}
}

// platformInHeader also checks that the binary needs no library but those that every macOS has.
func platformInHeader(t *testing.T, binary []byte) string {
	if linux, err := elf.NewFile(bytes.NewReader(binary)); err == nil {
		if slices.ContainsFunc(linux.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
			t.Errorf("the binary for %v is not static", linux.Machine)
		}
		return "linux-" + map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[linux.Machine]
	}
	mac, err := macho.NewFile(bytes.NewReader(binary))
	testkit.Must(t, err)
	libraries, err := mac.ImportedLibraries()
	testkit.Must(t, err)
	for _, library := range libraries {
		if !strings.HasPrefix(library, "/usr/lib/") && !strings.HasPrefix(library, "/System/Library/") {
			t.Errorf("the binary for %v needs %s", mac.Cpu, library)
		}
	}
	return "darwin-" + map[macho.Cpu]string{macho.CpuAmd64: "amd64", macho.CpuArm64: "arm64"}[mac.Cpu]
}

func gunzip(t *testing.T, path string) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(read(t, path)))
	testkit.Must(t, err)
	content, err := io.ReadAll(unzipped)
	testkit.Must(t, err)
	return content
}

type file struct {
	*tar.Header
	content []byte
}

func untar(t *testing.T, archive []byte) map[string]file {
	files := map[string]file{}
	for entries := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Must(t, err)
		content := make([]byte, header.Size)
		_, err = io.ReadFull(entries, content)
		testkit.Must(t, err)
		files[header.Name] = file{header, content}
	}
}
