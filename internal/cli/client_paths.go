package cli

import (
	"net/url"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// The paths of the admin routes that several commands use.

func topicPath(topic names.Topic) string { return "/admin/v2/" + escapedTopic(topic) }

func escapedTopic(topic names.Topic) string {
	return topic.Domain() + "/" + topic.NamespacePath() + "/" + url.PathEscape(topic.Local)
}

func subscriptionPath(topic names.Topic, name string) string {
	return topicPath(topic) + "/subscription/" + names.EscapeSubscription(name)
}

// namespacePath takes a checked namespace, or a tenant for the list of them.
func namespacePath(name string) string { return "/admin/v2/namespaces/" + name }

func policiesPath(target policy.Target) string { return "/varve/policies/" + targetPath(target) }

func targetPath(target policy.Target) string {
	switch target.Level() {
	case policy.Cluster:
		return "cluster"
	case policy.Tenant:
		return "tenants/" + target.String()
	case policy.Namespace:
		return "namespaces/" + target.String()
	default:
		return escapedTopic(names.Topic(target))
	}
}

func clusterPath(name string) string { return "/admin/v2/clusters/" + url.PathEscape(name) }

func replicationPath(namespace string) string {
	return "/admin/v2/namespaces/" + namespace + "/replication"
}
