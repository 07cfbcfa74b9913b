// Package bundle writes the archive of `varve debug bundle`, and keeps secrets out of it.
package bundle

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// ManifestName is the file that lists the others.
const ManifestName = "manifest.json"

// Manifest says what a bundle has, and what it lacks.
type Manifest struct {
	Version   string    `json:"cliVersion"`
	Taken     time.Time `json:"taken"`
	Server    string    `json:"adminUrl"`
	Collected []string  `json:"collected"`
	Missing   []Gap     `json:"missing"`
}

// Gap is a file that could not be collected.
type Gap struct {
	Name   string `json:"file"`
	Reason string `json:"reason"`
}

// Writer may be used by several goroutines.
type Writer struct {
	redactor

	mu       sync.Mutex
	archive  *zip.Writer
	manifest Manifest
	// err is the first failure to write.
	err error
}

// NewWriter leaves out the given secrets, as well as whatever looks like one.
func NewWriter(to io.Writer, about Manifest, secrets ...string) *Writer {
	about.Collected, about.Missing = []string{}, []Gap{}
	return &Writer{redactor: redactor{secrets}, archive: zip.NewWriter(to), manifest: about}
}

// Add redacts all but a profile, which holds only the names of functions, and counts.
func (w *Writer) Add(name string, content []byte) {
	if !strings.HasSuffix(name, ".pprof") {
		content = w.redact(content)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.manifest.Collected = append(w.manifest.Collected, name)
	w.write(name, content)
}

// Miss records why a file is not there.
func (w *Writer) Miss(name string, reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.manifest.Missing = append(w.manifest.Missing, Gap{name, w.text(reason.Error())})
}

// Count is how many files have been dealt with so far.
func (w *Writer) Count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.manifest.Collected) + len(w.manifest.Missing)
}

// Close adds the manifest, and returns it.
func (w *Writer) Close() (Manifest, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.manifest.Collected)
	slices.SortFunc(w.manifest.Missing, func(a, b Gap) int { return cmp.Compare(a.Name, b.Name) })
	encoded, err := json.MarshalIndent(w.manifest, "", "  ")
	w.write(ManifestName, append(encoded, '\n'))
	return w.manifest, cmp.Or(err, w.err, w.archive.Close())
}

func (w *Writer) write(name string, content []byte) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: w.manifest.Taken}
	header.SetMode(0o600)
	file, err := w.archive.CreateHeader(header)
	if err == nil {
		_, err = file.Write(content)
	}
	w.err = cmp.Or(w.err, err)
}
