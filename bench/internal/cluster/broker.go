package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// Broker is a node that owns topics.
type Broker struct {
	*Node
	// advertised is where clients connect, and http bypasses any relay.
	advertised, http string
	links            links
}

// URL names this broker alone.
func (b *Broker) URL() string { return "pulsar://" + b.advertised }

// HTTPURL is that of its admin API and metrics.
func (b *Broker) HTTPURL() string { return "http://" + b.http }

// AddBroker returns once a further one is ready.
func (c *Cluster) AddBroker(ctx context.Context) (*Broker, error) {
	b, err := c.newBroker(len(c.Brokers))
	if err != nil {
		return nil, err
	}
	c.Brokers = append(c.Brokers, b)
	return b, b.Start(ctx)
}

// PeerOf is the other of the two brokers.
func (c *Cluster) PeerOf(b *Broker) *Broker { return c.Brokers[1-slices.Index(c.Brokers, b)] }

// Busiest finds the broker that owns the most of some topics of the default namespace, and which those are.
func (c *Cluster) Busiest(ctx context.Context, topics []string) (busiest *Broker, owned []string, err error) {
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	byOwner := map[string][]string{}
	for _, topic := range topics {
		url, err := c.Brokers[0].lookUp(ctx, client, topic)
		if err != nil {
			return nil, nil, fmt.Errorf("looking up %s: %w", topic, err)
		}
		byOwner[url] = append(byOwner[url], topic)
	}
	busiest = slices.MaxFunc(c.Brokers, func(a, b *Broker) int { return len(byOwner[a.URL()]) - len(byOwner[b.URL()]) })
	if owned = byOwner[busiest.URL()]; len(owned) == 0 {
		return nil, nil, fmt.Errorf("lookups name no broker of %s", c.URL())
	}
	return busiest, owned, nil
}

func (b *Broker) lookUp(ctx context.Context, client *http.Client, topic string) (ownerURL string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.HTTPURL()+"/lookup/v2/topic/persistent/public/default/"+topic, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", b.Name, response.Status)
	}
	var found struct{ BrokerURL string }
	err = json.NewDecoder(response.Body).Decode(&found)
	return found.BrokerURL, err
}
