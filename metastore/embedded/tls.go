package embedded

import (
	"net/url"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"
)

// TLS makes both ports refuse whoever has no certificate from CAFile. etcd reads the pair
// at every handshake, with no fallback to the last good one, and CAFile only at its start.
type TLS struct {
	CertFile, KeyFile, CAFile string
	// OnFailure is told of each handshake that fails.
	OnFailure func(peer string, err error)
}

func (t *TLS) scheme() string {
	if t == nil {
		return "http"
	}
	return "https"
}

func (t *TLS) urlOf(address string) []url.URL { return []url.URL{{Scheme: t.scheme(), Host: address}} }

func (t *TLS) apply(c *embed.Config) {
	if t == nil {
		return
	}
	info := &c.ClientTLSInfo
	info.CertFile, info.KeyFile, info.TrustedCAFile, info.ClientCertAuth = t.CertFile, t.KeyFile, t.CAFile, true
	c.PeerTLSInfo = *info
	// A peer's source address is not its name behind NAT. The host that is dialled is still verified.
	c.PeerTLSInfo.SkipClientSANVerify = true
}

// warnOfOtherScheme covers a member whose TLS was turned on or off after its first start.
func warnOfOtherScheme(server *embed.Etcd, config Config) {
	cluster := server.Server.Cluster()
	self := cluster.Member(server.Server.MemberID())
	if self == nil || len(cluster.Members()) == 1 {
		return
	}
	for _, stored := range self.PeerURLs {
		if !strings.HasPrefix(stored, config.TLS.scheme()+"://") {
			config.Logger.Warn("the other members cannot reach this one until `etcdctl member update` changes its URL",
				"stored", stored, "wanted", config.TLS.urlOf(config.AdvertisedPeer)[0].String())
		}
	}
}
