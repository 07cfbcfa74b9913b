package admin

import (
	"net"
	"net/url"
)

func (rs routes) addLookup() {
	rs.handle("GET /lookup/v2/topic/{domain}/{tenant}/{namespace}/{topic}", rs.lookup)
}

func (rs routes) lookup(c call) (any, error) {
	owner, err := rs.service.Lookup(c.Context(), c.who, c.topic)
	if owner.Ask {
		return rs.referTo(c, owner.HTTP), nil
	}
	if _, port, _ := net.SplitHostPort(owner.Pulsar); owner.Sole {
		owner.Pulsar, owner.HTTP = net.JoinHostPort((&url.URL{Host: c.Host}).Hostname(), port), c.Host
	}
	return map[string]string{"brokerUrl": "pulsar://" + owner.Pulsar, "httpUrl": "http://" + owner.HTTP}, err
}
