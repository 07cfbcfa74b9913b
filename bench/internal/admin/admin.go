// Package admin calls a broker's HTTP API.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Broker is an HTTP URL.
type Broker string

// client keeps enough connections for calls that are made side by side.
var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Call fails unless the answer is a success.
func (b Broker) Call(ctx context.Context, method, path, body string) ([]byte, error) {
	url := string(b) + path
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s answers %s: %s", method, url, response.Status, reply)
	}
	return reply, err
}

// Get decodes JSON.
func (b Broker) Get(ctx context.Context, path string, into any) error {
	reply, err := b.Call(ctx, http.MethodGet, path, "")
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, into)
}

// Metric is the value of one that has a single series.
func (b Broker) Metric(ctx context.Context, name string) (float64, error) {
	values, err := b.Metrics(ctx, name)
	if err != nil {
		return 0, err
	}
	return values[0], nil
}
