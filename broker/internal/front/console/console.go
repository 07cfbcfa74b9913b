// Package console serves the web console's files. They hold no data: the pages call the admin routes, with their user's credentials.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed web/*.html web/*.svg web/style/*.css web/*.js web/*/*.js
var files embed.FS

// contentPolicy allows this broker's own files and routes. With no policy for trusted types, no script can turn text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not leave those to the host's registry, which may be wrong.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Mount serves the console under /console/, and leads there from the root.
func Mount(routes *http.ServeMux) {
	toConsole := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "console/") // It stays relative, for a proxy that adds a prefix.
		w.WriteHeader(http.StatusFound)
	}
	routes.HandleFunc("GET /{$}", toConsole)
	routes.HandleFunc("GET /console", toConsole)
	routes.HandleFunc("GET /console/", serve)
}

func serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/console/")
	if name == "" {
		name = "index.html"
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	content, err := fs.ReadFile(files, "web/"+name)
	if err != nil {
		http.Error(w, "the console has no such file", http.StatusNotFound)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
