//go:build stack

package stack

import (
	"archive/tar"
	"compress/gzip"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

const (
	binaryPath    = "usr/local/bin/varve"
	rootsPath     = "etc/ssl/certs/ca-certificates.crt"
	noticesPath   = "usr/share/doc/varve/THIRD-PARTY-NOTICES.txt"
	maxImageBytes = 64 << 20
)

func (p *project) checkImage() {
	t := p.t
	user := p.run("docker", "image", "inspect", "--format", "{{.Config.User}}", p.image)
	uid, _, _ := strings.Cut(user, ":")
	if n, err := strconv.Atoi(uid); err != nil || n == 0 {
		t.Errorf("the image's user is %q; want a number that is not root's", user)
	}

	files := p.imageFiles()
	if paths := slices.Sorted(maps.Keys(files)); !slices.Equal(paths, []string{rootsPath, binaryPath, noticesPath}) {
		t.Fatalf("the image holds %q", paths)
	}
	size := len(files[binaryPath]) + len(files[rootsPath])
	if size > maxImageBytes {
		t.Errorf("the image is larger than %d MiB", maxImageBytes>>20)
	}

	var roots []string
	for block, rest := pem.Decode([]byte(files[rootsPath])); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		testkit.Must(t, err)
		roots = append(roots, root.Subject.CommonName)
	}
	for _, want := range []string{"Amazon Root CA 1", "ISRG Root X1"} {
		if !slices.Contains(roots, want) {
			t.Errorf("the image does not trust %s", want)
		}
	}
	t.Logf("the image is %.1f MiB, with %d CA roots", float64(size)/(1<<20), len(roots))
}

// imageFiles reads the image's layers, since a container's file system also has what Docker adds.
func (p *project) imageFiles() map[string]string {
	saved := untar(p.t, p.run("docker", "image", "save", p.image))
	var manifest []struct{ Layers []string }
	testkit.Must(p.t, json.Unmarshal([]byte(saved["manifest.json"]), &manifest))
	files := map[string]string{}
	for _, layer := range manifest[0].Layers {
		maps.Copy(files, untar(p.t, saved[layer]))
	}
	return files
}

// untar returns all but the directories, by path.
func untar(t *testing.T, archive string) map[string]string {
	var plain io.Reader = strings.NewReader(archive)
	// Docker's containerd store saves layers compressed.
	if unzipped, err := gzip.NewReader(strings.NewReader(archive)); err == nil {
		plain = unzipped
	}
	files := map[string]string{}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Must(t, err)
		content, err := io.ReadAll(entries)
		testkit.Must(t, err)
		if header.Typeflag != tar.TypeDir {
			files[header.Name] = string(content)
		}
	}
}
