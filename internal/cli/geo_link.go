package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/reload"
)

const tokenPlugin = "org.apache.pulsar.client.impl.auth.AuthenticationToken"

// urlFields is the field of a cluster's description that takes each scheme.
var urlFields = map[string]string{"http": "serviceUrl", "https": "serviceUrlTls", "pulsar": "brokerServiceUrl", "pulsar+ssl": "brokerServiceUrlTls"}

// side is one end of a link.
type side struct {
	admin
	// prefix starts the names of its flags.
	prefix string
	// reach is how the other side reaches it, if not as it says itself, and linkTokenFile what with.
	reach         []string
	linkTokenFile string

	name     string
	settings brokerSettings
	sendsTo  []string
	done     *[]string
}

func (s *side) addFlags(command *cobra.Command, whose string) {
	// As in Pulsar's lists, an address has the scheme of the URL before it.
	command.Flags().Var(flagvalue.New(&s.reach, "urls", func(text string) (urls []string, _ error) {
		scheme := ""
		for item := range strings.SplitSeq(text, ",") {
			full := strings.TrimSpace(item)
			if !strings.Contains(full, "://") {
				full = scheme + "://" + full
			}
			parsed, err := url.Parse(full)
			if err != nil || urlFields[parsed.Scheme] == "" || parsed.Host == "" {
				return nil, fmt.Errorf("%s is not a pulsar://, pulsar+ssl://, http:// or https:// URL", names.Quote(item))
			}
			urls, scheme = append(urls, full), parsed.Scheme
		}
		return urls, nil
	}, func(urls []string) string { return strings.Join(urls, ",") }), s.prefix+"reach", "the Pulsar and HTTP URLs by which a link reaches "+whose+" cluster, if not its brokers' own")
	command.Flags().Var(flagvalue.File(&s.linkTokenFile), s.prefix+"link-token-file", "holds the token that a link shows to "+whose+" cluster; its role is granted replicate there")
}

func newGeoLink() *cobra.Command {
	var (
		done        []string
		here, there = side{done: &done}, side{prefix: otherSide, done: &done}
		oneWay      bool
		choices     pulsarChoices
	)
	command := adminCommand(&cobra.Command{
		Use:   "link TENANT/NAMESPACE --to-admin-url URL",
		Short: "Replicate a namespace between this cluster and another, setting up both",
		Long: `Replicate a namespace between the cluster at --admin-url and the one at --to-admin-url,
which may be Apache Pulsar. On both it makes the other known, allows it on the
tenant and lists it on the namespace, creating those two if need be. It can be
run again, and for each pair of a mesh.

It needs a superuser of each. A link never uses those credentials: where a
cluster authenticates, give the token for its link too. With TLS, each side is
told to trust the authority that this command trusts the other by.`,
		Example: `  varve geo link public/default --admin-url east:8080 --to-admin-url west:8080
  varve geo link public/default --context east --to-context west
  varve geo link acme/orders --one-way \
    --admin-url east:8080 --tls-ca east-ca.crt --token-file east-admin.jwt \
    --to-admin-url west:8080 --to-tls-ca west-ca.crt --to-token-file west-admin.jwt --to-link-token-file west-link.jwt`,
		Args: takes(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		here.admin, there.admin = server, there.access.admin(server.ctx, there.url)
		there.timeout = server.timeout
		defer progress.Watch(server.errOut, func() string { return "Linking" })()
		err := link(&here, &there, args[0], oneWay, choices)
		if err != nil && len(done) == 0 {
			return answer{}, err
		}
		return answer{strings.Join(done, "\n") + "\n", fields{"steps": done}}, err
	})
	command.Flags().Var(urlValue(&there.url, protocol{"--to-admin-url", "http", "https", defaultHTTPAddr}), otherSide+adminURLFlag, "the other cluster's HTTP address, or several")
	command.Flags().Lookup(otherSide + adminURLFlag).DefValue = ""
	command.Flags().BoolVar(&oneWay, "one-way", false, "send only from this cluster to the other")
	choices.addFlags(command.Flags())
	there.access = addAccessFlagsFor(command, there.prefix, " at --to-admin-url")
	here.addFlags(command, "this")
	there.addFlags(command, "the other")
	command.MarkFlagsOneRequired(otherSide + adminURLFlag)
	return command
}

// link changes nothing until it has all that it needs, and starts no link before both ends are ready for it.
func link(here, there *side, namespace string, oneWay bool, choices pulsarChoices) error {
	if err := cmp.Or(here.identify(), there.identify()); err != nil {
		return err
	} else if here.name == there.name {
		return fmt.Errorf("both clusters are named %s; each needs a name of its own, which --cluster gives it at its first start", here.name)
	}
	directions := [][2]*side{{here, there}, {there, here}}
	if oneWay {
		directions = directions[:1]
	}
	var introductions, preparations, starts, checks []func() error
	for _, direction := range directions {
		from, to := direction[0], direction[1]
		description, role, err := to.describeFor(from)
		if err != nil {
			return err
		}
		from.sendsTo = []string{to.name}
		introductions = append(introductions, func() error { return from.know(to.name, description) })
		preparations = append(preparations, func() error { return to.letReplicate(namespace, role) })
		starts = append(starts, func() error { return from.replicate(namespace, to.name) })
		if to.settings.isPulsar() {
			checks = append(checks, func() error { return to.noteDedup(namespace) })
		}
		if !from.settings.isPulsar() {
			checks = append(checks, func() error { return from.checkLink(to) })
			continue
		}
		setStart, err := from.planStart(namespace, to.name, choices.startsAt)
		if err := cmp.Or(err, choices.addTrust(description, from, to)); err != nil {
			return err
		}
		preparations = append(preparations, func() error { return from.copyTopics(namespace, to) }, setStart)
		checks = append(checks, func() error { return from.loadTopics(namespace) })
	}
	namespaces := []func() error{func() error { return here.ensure(namespace) }, func() error { return there.ensure(namespace) }}
	for _, step := range slices.Concat(introductions, namespaces, preparations, starts, checks) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *side) identify() (err error) {
	if s.settings, err = s.brokerSettings(); err != nil {
		return fmt.Errorf("%v: %w", s.url, err)
	}
	s.name = s.settings.ClusterName
	return isCluster(s.name)
}

// describeFor keeps the credentials that the other side has for it, unless there are new ones.
func (s *side) describeFor(other *side) (description map[string]any, role string, err error) {
	var own map[string]any
	if err := other.get(clusterPath(s.name), &description); hasStatus(err, http.StatusNotFound) {
		description = map[string]any{}
	} else if err != nil {
		return nil, "", err
	}
	if err := s.get(clusterPath(s.name), &own); err != nil {
		return nil, "", err
	}
	secured := s.url.hasTLS()
	if len(s.reach) > 0 {
		own, secured = reachFields(s.reach), slices.ContainsFunc(s.reach, func(text string) bool { return strings.HasPrefix(text, "pulsar+ssl:") })
	}
	for _, field := range urlFields {
		description[field] = own[field]
	}
	for _, p := range []protocol{pulsarProtocol, adminProtocol} {
		if text, _ := own[urlFields[p.scheme(secured)]].(string); text == "" {
			return nil, "", fmt.Errorf("cluster %s has no %s:// URL for a link; give one in --%sreach", s.name, p.scheme(secured), s.prefix)
		}
	}
	if description["brokerClientTlsEnabled"] = secured; secured && s.access.ca != "" && !other.settings.isPulsar() {
		trust, err := reload.ReadFile(s.access.ca)
		if err != nil {
			return nil, "", err
		}
		description["brokerClientTrustCerts"] = string(trust)
	}
	role, err = s.addCredentials(description)
	return description, role, err
}

func reachFields(urls []string) map[string]any {
	fields := map[string]any{}
	for _, text := range urls {
		parsed, _ := url.Parse(text) // The flag has checked it.
		if before, more := fields[urlFields[parsed.Scheme]].(string); more {
			fields[urlFields[parsed.Scheme]] = before + "," + parsed.Host
		} else {
			fields[urlFields[parsed.Scheme]] = parsed.Scheme + "://" + parsed.Host
		}
	}
	return fields
}

// addCredentials gives no role for those that it cannot read, whose grant is then for the operator to make.
func (s *side) addCredentials(description map[string]any) (role string, err error) {
	if s.linkTokenFile != "" {
		token, err := (&access{prefix: s.prefix + "link-", tokenFile: s.linkTokenFile}).token()
		if err != nil {
			return "", err
		}
		description["authenticationPlugin"], description["authenticationParameters"] = tokenPlugin, "token:"+token
	}
	plugin, _ := description["authenticationPlugin"].(string)
	parameters, _ := description["authenticationParameters"].(string)
	if plugin == "" && (s.access.hasToken() || s.access.cert != "") {
		return "", fmt.Errorf("cluster %s authenticates, so its link needs a token; make one with `varve token create`, and give it with --%slink-token-file", s.name, s.prefix)
	}
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(strings.TrimPrefix(parameters, "token:"), &claims); err != nil && s.linkTokenFile != "" {
		return "", fmt.Errorf("--%slink-token-file %s does not hold a token; `varve token create` makes one", s.prefix, s.linkTokenFile)
	}
	return claims.Subject, nil
}

func (s *side) blame(err error) error {
	if err != nil {
		return fmt.Errorf("cluster %s: %w", s.name, err)
	}
	return nil
}

// report notes a change, or says where it failed.
func (s *side) report(err error, format string, args ...any) error {
	if err == nil {
		*s.done = append(*s.done, fmt.Sprintf("%s: %s.", s.name, fmt.Sprintf(format, args...)))
	}
	return s.blame(err)
}

func (s *side) know(cluster string, description map[string]any) error {
	err := s.call(http.MethodPut, clusterPath(cluster), asJSON(description), nil)
	if hasStatus(err, http.StatusConflict) {
		err = s.call(http.MethodPost, clusterPath(cluster), asJSON(description), nil)
	}
	return s.report(err, "reaches %s at %s", cluster, printable(fmt.Sprint(description[urlFields[pulsarProtocol.scheme(description["brokerClientTlsEnabled"] == true)]])))
}

func union(have []string, more ...string) (all []string, grew bool) {
	all = slices.Compact(slices.Sorted(slices.Values(slices.Concat(have, more))))
	return all, len(all) > len(have)
}

func (s *side) editTenant(namespace string, edit func(*tenancy) (changed bool), did string) error {
	tenant, _, _ := strings.Cut(namespace, "/")
	t, method := tenancy{Admins: []string{}}, http.MethodPost
	if err := s.get("/admin/v2/tenants/"+tenant, &t); hasStatus(err, http.StatusNotFound) {
		method, did = http.MethodPut, "is created, and "+did
	} else if err != nil {
		return s.blame(err)
	}
	if !edit(&t) {
		return nil
	}
	return s.report(s.call(method, "/admin/v2/tenants/"+tenant, asJSON(t), nil), "tenant %s %s", tenant, did)
}

func (s *side) ensure(namespace string) error {
	clusters := append([]string{s.name}, s.sendsTo...)
	if err := s.editTenant(namespace, func(t *tenancy) (grew bool) {
		t.Clusters, grew = union(t.Clusters, clusters...)
		return grew
	}, "may use "+strings.Join(clusters, " and ")); err != nil {
		return err
	}
	err := s.call(http.MethodPut, "/admin/v2/namespaces/"+namespace, asJSON(map[string][]string{"replication_clusters": {s.name}}), nil)
	if hasStatus(err, http.StatusConflict) {
		return nil
	}
	return s.report(err, "namespace %s is created", namespace)
}

func (s *side) letReplicate(namespace, role string) error {
	switch path := "/admin/v2/namespaces/" + namespace + "/permissions"; {
	case role == "":
		return nil
	case s.settings.isPulsar():
		return s.editTenant(namespace, func(t *tenancy) (grew bool) {
			t.Admins, grew = union(t.Admins, role)
			return grew
		}, fmt.Sprintf("has role %q as an admin, since Pulsar lets no other create topics", role))
	default:
		var grants lists
		if err := s.get(path, &grants); err != nil {
			return s.blame(err)
		}
		actions, _ := union(grants[role], "replicate")
		return s.report(s.call(http.MethodPost, path+"/"+url.PathEscape(role), asJSON(actions), nil), "role %q may replicate to %s", role, namespace)
	}
}

func (s *side) replicate(namespace, to string) error {
	var clusters []string
	err := s.get(replicationPath(namespace), &clusters)
	if clusters, _ = union(clusters, s.name, to); err == nil {
		err = s.call(http.MethodPost, replicationPath(namespace), asJSON(clusters), nil)
	}
	return s.report(err, "replicates %s to %s", namespace, to)
}

func (s *side) checkLink(to *side) error {
	links, err := s.links()
	for _, l := range links {
		if l.Cluster == to.name && l.Unreachable {
			err = errors.New(printable(l.Problem))
		}
	}
	if err != nil {
		return fmt.Errorf("the link from %s is set up, but does not work yet: %w; see --%sreach, and `varve geo status`", s.name, err, to.prefix)
	}
	return nil
}
