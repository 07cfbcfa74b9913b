package cluster

import "github.com/varve-io/varve/bench/internal/relay"

// links carry all of a broker's traffic but that to the bookies.
type links struct {
	fromClients, fromPeer *relay.Relay
	toEtcd                []*relay.Relay
}

func (c *Cluster) startLinks(pulsarAddress, httpAddress string) (links, error) {
	var started []*relay.Relay
	for _, target := range append([]string{pulsarAddress, httpAddress}, c.etcd...) {
		r, err := relay.Start(target)
		if err != nil {
			return links{}, err
		}
		started, c.relays = append(started, r), append(c.relays, r)
	}
	return links{fromClients: started[0], fromPeer: started[1], toEtcd: started[2:]}, nil
}

func (l links) etcdAddresses() (addresses []string) {
	for _, r := range l.toEtcd {
		addresses = append(addresses, r.Address())
	}
	return addresses
}

// CutOff silently parts a broker of a Severable cluster from clients, the other broker
// and etcd. It can still reach the bookies.
func (c *Cluster) CutOff(b *Broker) (restore func()) {
	var restores []func()
	for _, r := range append([]*relay.Relay{b.links.fromClients, b.links.fromPeer, c.PeerOf(b).links.fromPeer}, b.links.toEtcd...) {
		restores = append(restores, r.Cut())
	}
	return func() {
		for _, restore := range restores {
			restore()
		}
	}
}
