package geo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
)

const maxAnswerBytes = 1 << 20

func (r *remote) scheme() string {
	if r.secured {
		return "https"
	}
	return "http"
}

func (r *remote) newAdminClient() *http.Client {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return r.dial(ctx, address) }
	return &http.Client{
		Transport: &http.Transport{DialContext: dial, DialTLSContext: dial, MaxIdleConnsPerHost: parallelOpens, IdleConnTimeout: time.Minute},
		Timeout:   deadTicks * tick,
		// A broker refers a call to a topic's owner, which needs the credentials too.
		CheckRedirect: func(request *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects || request.URL.Scheme != r.scheme() {
				return fmt.Errorf("it refers the call to %s", printable(request.URL.Redacted()))
			}
			return r.authorize(request)
		},
	}
}

func (r *remote) authorize(request *http.Request) error {
	secret, err := r.currentSecret()
	switch user, password, _ := strings.Cut(secret, ":"); r.method {
	case "token":
		request.Header.Set("Authorization", "Bearer "+secret)
	case "basic":
		request.SetBasicAuth(user, password)
	}
	return err
}

type answer struct {
	status int
	body   []byte
}

// call gives the status of any answer, and an error unless that is success.
func (r *remote) call(ctx context.Context, method, path, body string, result any) (status int, err error) {
	got, err := inRotation(r.http, &r.preferredHTTP, func(address string) (answer, error) {
		got, err := r.callAt(ctx, method, r.scheme()+"://"+address+"/admin/v2/"+path, body)
		if err != nil {
			err = fmt.Errorf("cannot reach the admin API of cluster %s at %s: %w", r.name, address, inWords(err))
		}
		return got, err
	})
	var refusal struct{ Reason, Detail string }
	switch {
	case err != nil:
	case got.status >= http.StatusMultipleChoices && json.Unmarshal(got.body, &refusal) == nil && refusal.Reason != "":
		err = r.refused(cmp.Or(refusal.Detail, refusal.Reason))
	case got.status >= http.StatusMultipleChoices:
		err = fmt.Errorf("the admin API of cluster %s answers %d %s", r.name, got.status, http.StatusText(got.status))
	case result != nil && json.Unmarshal(got.body, result) != nil:
		err = fmt.Errorf("the serviceUrl of cluster %s does not answer as an admin API does", r.name)
	}
	return got.status, err
}

func (r *remote) callAt(ctx context.Context, method, target, body string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err == nil {
		err = r.authorize(request)
	}
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := r.admin.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return answer{response.StatusCode, content}, err
}

// probe reports what would keep any topic from the cluster.
func (r *remote) probe(ctx context.Context) error {
	if _, err := r.connTo(ctx, route{}); err != nil {
		return err
	}
	var clusters []string
	if _, err := r.call(ctx, http.MethodGet, "clusters", "", &clusters); err != nil {
		return err
	} else if !slices.Contains(clusters, r.name) {
		return fmt.Errorf("the cluster at the serviceUrl of %s has another name: it knows only %s", r.name, printable(strings.Join(clusters, ", ")))
	}
	return nil
}

// ensureShape leaves the cluster with a topic that is plain, for no partitions, or has at least so many.
// The queries keep Pulsar from passing the change on to its own other clusters, this one among them.
func (r *remote) ensureShape(ctx context.Context, name names.Topic, partitions uint32) error {
	path, count := fmt.Sprintf("persistent/%s/%s", name.NamespacePath(), url.PathEscape(name.Local)), strconv.FormatUint(uint64(partitions), 10)
	var conflict error
	for range 3 {
		var there struct{ Partitions uint32 }
		status, err := r.call(ctx, http.MethodGet, path+"/partitions?checkAllowAutoCreation=false", "", &there)
		switch missing := status == http.StatusNotFound; {
		case err != nil && !missing:
			return err
		case partitions == 0 && there.Partitions > 0:
			return fmt.Errorf("%v has %d partitions in cluster %s, and none here; delete it in one of them", name, there.Partitions, r.name)
		case partitions <= there.Partitions && !missing:
			return nil
		case partitions == 0:
			status, err = r.call(ctx, http.MethodPut, path, "", nil)
		case there.Partitions > 0:
			status, err = r.call(ctx, http.MethodPost, path+"/partitions?updateLocalTopicOnly=true", count, nil)
		case conflict != nil && !missing:
			return fmt.Errorf("%v has no partitions in cluster %s, and %d here; delete it in one of them", name, r.name, partitions)
		default:
			// Older versions of Pulsar say of a topic that is missing that it has no partitions.
			status, err = r.call(ctx, http.MethodPut, path+"/partitions?createLocalTopicOnly=true", count, nil)
		}
		if status != http.StatusConflict {
			return err
		}
		conflict = err
	}
	return conflict
}
