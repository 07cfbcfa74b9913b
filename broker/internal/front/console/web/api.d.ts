// What the console reads of the admin routes' answers. docs/openapi.json has them whole.
declare namespace Api {
  interface Session {
    cluster: string;
    version: string;
    role: string;
    superuser: boolean;
    administers: string[];
  }

  interface Cluster {
    brokers: { pulsarAddress: string; state: string; bundles: number; topics: number }[] | null;
    bookies: Bookie[];
    problems: string[];
  }
  interface Bookie {
    id: string;
    address: string;
    rack: string;
    live: boolean;
    readOnly: boolean;
    freeBytes: number;
    standing: string;
    damagedEntries: number;
  }
  interface Repair {
    ledgers: number;
    underReplicated: number;
    bytesToCopy: number;
    rebalancing: boolean;
    unevenBytes: number;
    bookies: { id: string; answers: boolean; heldBytes: number; scrubBytesLeft: number; waiting: string }[];
    losses: { topic: string; ledger: number; entries: number; causes: string[] | null }[];
  }
  interface Link {
    cluster: string;
    problem?: string;
    messages: number;
    seconds: number;
    topicsBehind: number;
    topicsStalled: number;
    worst: { topic: string; stalled?: string }[] | null;
  }
  interface Sample {
    atMillis: number;
    msgRateIn: number;
    msgRateOut: number;
    msgThroughputIn: number;
    msgThroughputOut: number;
    confirmMedianSeconds: number | null;
    confirmP99Seconds: number | null;
  }
  interface Lag {
    backlogMessages: number;
    backlogAgeMillis: number;
    consumers: number;
    msgRateIn: number;
    msgRateOut: number;
    lastAckedTimestamp: number;
    reason: string;
    waitsFor: string;
  }
  interface Behind {
    subscriptions: (Lag & { topic: string; subscription: string; backlogBytes: number })[];
    problems: string[];
  }

  interface SpacePage {
    rows: { name: string; namespaces: number; topics: number }[];
    total: number;
  }
  interface TopicRow {
    topic: string;
    partitions: number;
    activity: {
      loaded: number;
      storedBytes: number;
      backlogBytes: number;
      subscriptions: number;
      producers: number;
      consumers: number;
      msgRateIn: number;
      msgRateOut: number;
    };
  }
  interface TopicPage {
    topics: TopicRow[];
    total: number;
    problems: string[];
  }

  interface Client {
    address: string;
    appId?: string;
    connectedSince: string;
    clientVersion: string;
  }
  interface Consumer extends Client {
    consumerName: string;
    availablePermits: number;
    unackedMessages: number;
    msgRateOut: number;
  }
  interface Subscription {
    type?: string;
    isDurable: boolean;
    isReplicated: boolean;
    activeConsumerName?: string;
    msgBacklog: number;
    msgBacklogInMessages: number;
    msgBacklogNoDelayed: number;
    msgMoving: number;
    backlogAgeMillis: number;
    backlogSize: number;
    unackedMessages: number;
    msgRateOut: number;
    lastAckedTimestamp: number;
    stalledReason?: string;
    waitsFor?: string;
    subscriptionProperties: Record<string, string>;
    consumers: Consumer[];
  }
  interface Stats {
    msgRateIn: number;
    msgRateOut: number;
    msgThroughputIn: number;
    msgThroughputOut: number;
    storageSize: number;
    offloadedStorageSize: number;
    backlogSize: number;
    lastPublishTimestamp: number;
    terminated: boolean;
    overQuotaReason?: string;
    offloadProblem?: string;
    compactionProblem?: string;
    publishers: (Client & { producerName: string; accessMode: string; msgRateIn: number; msgThroughputIn: number })[];
    subscriptions: Record<string, Subscription>;
    replication: Record<string, { msgRateOut: number; replicationBacklogInMessages: number; replicationDelayInMillis: number; stalledReason?: string }>;
    partitions?: Record<string, Stats>;
  }
  interface Stretch {
    firstLedger: number;
    ledgers: number;
    start: number;
    end: number;
    bytes: number;
    endMillis: number;
    open: boolean;
    offloaded: boolean;
    bookies: number[];
  }
  interface Layout {
    stretches: Stretch[];
    bookies: { name: string; live: boolean }[];
    cursors: { subscription: string; mark: number; next: number }[];
  }

  interface MessageId {
    ledgerId: number;
    entryId: number;
    partitionIndex: number;
  }
  interface Message extends MessageId {
    batchIndex: number;
    batchSize: number;
    storedAtMillis: number;
    key?: string;
    properties?: Record<string, string>;
    payload?: string;
    payloadBytes: number;
    opaque?: boolean;
    decoded?: string;
    undecodable?: string;
    subscriptions: { subscription: string; state: string; consumer?: string; untilMillis?: number; failures?: number }[];
  }
  interface Tail {
    found: Message[];
    skips: boolean;
    next: string;
  }
  interface Page {
    next?: string;
    partition: number;
    partitions: number;
    scannedBytes: number;
    leftBytes: number;
    found?: Message[];
    sealedBatches?: number;
    returned?: number;
  }

  interface Policy {
    name: string;
    value: string;
    level: string;
    help: string;
    syntax: string;
    settable: boolean;
    destroys: boolean;
    inherited?: { value: string; level: string };
  }
  interface Effect {
    summary: string[];
    deletedNamespaces: number;
    deletedTopics: number;
    deletedSubscriptions: number;
    deletedBytes: number;
    droppedMessages: number;
    strandedMessages: number;
    attachedClients: number;
    unexaminedTopics: number;
    topics: {
      topic: string;
      deletedBytes: number;
      subscriptions: { subscription: string; droppedMessages: number; place: string; ackedBeyond: number }[] | null;
    }[];
  }
}
