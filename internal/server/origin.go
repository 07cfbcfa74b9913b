package server

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// refuseWebPages keeps a page in a browser from driving a server that the browser can reach. A page
// can also point its own name at loopback, so a port there answers only to names that are known.
func refuseWebPages(next http.Handler, onLoopback bool, hosts []string) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var reason string
		if host := hostOf(r.Host); onLoopback && !isLocal(host) && !slices.Contains(hosts, host) {
			reason = fmt.Sprintf("this server listens on loopback, and does not answer to the host name %s; see --allowed-hosts", names.Quote(host))
		} else if origins.Check(r) != nil {
			reason = "a page of another site may not change anything here"
		} else {
			next.ServeHTTP(w, r)
			return
		}
		refuse(w, http.StatusForbidden, reason)
	})
}

// refuse answers as the admin API does.
func refuse(w http.ResponseWriter, status int, reason string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"reason": reason}) // It fails only if the client has gone.
}

// knownHosts are the names, beside the local ones, that this process answers to.
func (p Process) knownHosts(role traits) (hosts []string) {
	for _, address := range slices.Concat(p.Security.AllowedHosts, role.advertised, []string{p.Addresses.HTTP}) {
		if host := hostOf(address); host != "" {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func hostOf(address string) string {
	if net.ParseIP(address) == nil {
		address = (&url.URL{Host: address}).Hostname()
	}
	return strings.TrimSuffix(strings.ToLower(address), ".")
}

// isLocal takes a missing name too: HTTP/1.0 health checks send none, and browsers always do.
func isLocal(host string) bool {
	return host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
}
