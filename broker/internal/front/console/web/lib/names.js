// Names, and the paths and links that they make.

/** The cluster, a tenant, a namespace or a topic: a name that may stop short. */
export class Target {
  constructor(tenant = "", namespace = "", topic = "", domain = "persistent") {
    this.tenant = tenant;
    this.namespace = namespace;
    this.topic = topic;
    this.domain = domain;
  }

  /** @param {string} name A tenant, tenant/namespace, or a topic's whole name. */
  static parse(name) {
    const [, domain, tenant, namespace, topic] = /^(?:((?:non-)?persistent):\/\/)?([^/]*)\/?([^/]*)\/?(.*)$/s.exec(name) ?? [];
    return new Target(tenant, namespace, topic, domain);
  }

  get level() {
    return this.topic ? "topic" : this.namespace ? "namespace" : this.tenant ? "tenant" : "cluster";
  }

  get parts() {
    return [this.tenant, this.namespace, this.topic].filter(Boolean);
  }

  /** As people write it. */
  get name() {
    return this.parts.join("/");
  }

  get isStored() {
    return this.domain === "persistent";
  }

  /** What follows /varve/policies/ and /varve/preview/, and /admin/v2/ for all but the cluster. */
  get path() {
    const kind = { cluster: "cluster", tenant: "tenants", namespace: "namespaces", topic: this.domain }[this.level];
    return [kind, ...this.parts.map(encodeURIComponent)].join("/");
  }

  get route() {
    return `/admin/v2/${this.path}`;
  }

  get href() {
    return `#/${this.path}`;
  }

  /** @param {string} level */
  at(level) {
    return new Target(...this.parts.slice(0, ["cluster", "tenant", "namespace", "topic"].indexOf(level)), ...(level === "topic" ? [this.domain] : []));
  }

  /** @param {number} index */
  partition(index) {
    return new Target(this.tenant, this.namespace, `${this.topic}-partition-${index}`, this.domain);
  }

  /**
   * The broker decodes the name twice, as Pulsar's does.
   * @param {string} name
   */
  subscriptionRoute(name) {
    return `${this.route}/subscription/${encodeURIComponent(encodeURIComponent(name))}`;
  }
}
