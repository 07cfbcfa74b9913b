package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/pprof"
	"regexp"
	"strings"
)

// addDebugRoutes adds those that look inside the process.
func (r *running) addDebugRoutes(mux *http.ServeMux) {
	handle := func(pattern string, handler http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			if status, reason := r.mayDebug(request); reason != nil {
				refuse(w, status, reason.Error())
				return
			}
			handler(w, request)
		})
	}
	flags := r.shownFlags()
	handle("GET /debug/config", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(flags) // It fails only if the client has gone.
	})
	if r.Profiling {
		handle("GET /debug/pprof/", pprof.Index)
		handle("GET /debug/pprof/profile", pprof.Profile)
		handle("GET /debug/pprof/trace", pprof.Trace)
	}
}

func (r *running) mayDebug(request *http.Request) (status int, reason error) {
	switch {
	case r.guard != nil:
		return r.guard.MayDebug(request)
	case r.certs != nil && !r.certs.IsMember(request.TLS):
		return http.StatusForbidden, errors.New("this takes the certificate of a member of the cluster")
	}
	return http.StatusOK, nil
}

// shownFlags has the ports that are in use in place of any 0.
func (p Process) shownFlags() map[string]string {
	bound := map[string]string{"pulsar-addr": p.Addresses.Pulsar, "http-addr": p.Addresses.HTTP, "grpc-addr": p.Addresses.GRPC, "listen-addr": p.Addresses.Listen}
	shown := make(map[string]string, len(p.Flags))
	for name, value := range p.Flags {
		if bound[name] != "" {
			value = bound[name]
		}
		shown[name] = redact(name, value)
	}
	return shown
}

const redacted = "REDACTED"

var (
	// Today's such flags name files, but a secret that is given in place of one must not be shown either.
	secretFlag = regexp.MustCompile(`(^|-)(secret|token|password|key)s?$`)
	// Both are greedy, since a password may hold anything.
	urlUser, urlQuery = regexp.MustCompile(`(?s)://.*@`), regexp.MustCompile(`(?s)[?#].*`)
)

func redact(flag, value string) string {
	switch {
	case value != "" && secretFlag.MatchString(flag) && !strings.HasSuffix(flag, "-public-key"):
		return redacted
	case !strings.Contains(value, "://"):
		return value
	}
	// With an @ after a ?, it is not known which of the two is a part of a secret.
	if scheme, _, _ := strings.Cut(value, "://"); strings.Contains(urlQuery.FindString(value), "@") {
		return scheme + "://" + redacted
	}
	return urlQuery.ReplaceAllLiteralString(urlUser.ReplaceAllLiteralString(value, "://"+redacted+"@"), "?"+redacted)
}
