package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/build"
)

const (
	checksumsName = "SHA256SUMS"
	noticesName   = "THIRD-PARTY-NOTICES.txt"
)

type release struct {
	dir, image string
	quick      bool

	checksums map[string][sha256.Size]byte
}

// product is what is built for one platform.
type product struct {
	platform        platform
	build           build.Info
	binary, notices []byte
}

func (r *release) write(targets []platform) error {
	if err := r.removeEarlier(); err != nil {
		return err
	}
	r.checksums = map[string][sha256.Size]byte{}
	var first build.Info
	for i, target := range targets {
		p, err := r.compile(target)
		if err != nil {
			return err
		}
		if i == 0 {
			first = p.build
		} else if p.build.Version != first.Version {
			return fmt.Errorf("the checkout changed from %s to %s during the build", first.Version, p.build.Version)
		}
		if err := r.pack(p); err != nil {
			return err
		}
	}
	if first.Modified {
		fmt.Fprintln(os.Stderr, "dist: the checkout has changes that are not committed, so nobody else can build these bytes")
	} else if first.Version == build.Unversioned {
		fmt.Fprintln(os.Stderr, "dist: Go found no commit here, so the version is dev; build a release in a git clone")
	}

	var list bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(r.checksums)) {
		fmt.Fprintf(&list, "%x  %s\n", r.checksums[name], name)
	}
	return r.save(checksumsName, list.Bytes())
}

// removeEarlier leaves alone whatever else is in the directory.
func (r *release) removeEarlier() error {
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name == checksumsName || strings.HasPrefix(name, "varve-") && strings.HasSuffix(name, ".tar.gz") {
			if err := os.Remove(filepath.Join(r.dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *release) compile(target platform) (p product, err error) {
	p.platform = target
	// First, so that a missing licence does not wait for the compiler.
	if p.notices, err = notices(".", mainPackage, target); err != nil {
		return p, err
	}
	scratch, err := os.MkdirTemp("", "varve-dist-")
	if err != nil {
		return p, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	path, environment := filepath.Join(scratch, "varve"), target.environment()
	if !r.quick {
		// The linker drops the debugging information, so the compiler need not make it.
		environment = append(environment, "GOFLAGS=-trimpath -gcflags=all=-dwarf=false")
	}
	inGit := exec.Command("git", "rev-parse", "HEAD").Run() == nil
	if _, err := goCommand(".", environment, "build", fmt.Sprint("-buildvcs=", inGit), "-ldflags=-s -w", "-o", path, mainPackage); err != nil {
		return p, err
	}
	if p.binary, err = os.ReadFile(path); err != nil {
		return p, err
	}
	// The files are named by what the binary will say of itself.
	stamp, err := buildinfo.Read(bytes.NewReader(p.binary))
	if err != nil {
		return p, err
	}
	p.build = build.Of(stamp)
	return p, nil
}

func (r *release) pack(p product) error {
	name := fmt.Sprintf("varve-%s-%v", p.build.Version, p.platform)
	readme, err := os.ReadFile("README.md")
	if err != nil {
		return err
	}
	archive, err := tarGzip(p.build.Date, []file{
		directory(name), executable(name+"/varve", p.binary), regular(name+"/README.md", readme), regular(name+"/"+noticesName, p.notices),
	})
	if err != nil {
		return err
	}
	if err := r.save(name+".tar.gz", archive); err != nil || p.platform.os != "linux" || r.image == "" {
		return err
	}

	roots, err := goCommand("deploy/caroots", nil, "run", ".")
	if err != nil {
		return err
	}
	if archive, err = imageArchive(r.image, p, roots); err != nil {
		return err
	}
	return r.save(fmt.Sprintf("varve-%s-image-%s.tar.gz", p.build.Version, p.platform.arch), archive)
}

func (r *release) save(name string, content []byte) error {
	r.checksums[name] = sha256.Sum256(content)
	path := filepath.Join(r.dir, name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	fmt.Println(path)
	return nil
}
