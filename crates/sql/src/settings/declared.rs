//! Every setting that has an effect, and the names that are accepted only so that scripts written
//! for ksqlDB run unchanged.

/// A setting's one declaration, which serves `SET`, `SHOW PROPERTIES` and the manual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: &'static str,
    pub default: Option<&'static str>,
    pub accepts: Accepts,
    pub scope: Scope,
    pub doc: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepts {
    Boolean,
    /// A whole number that is not negative.
    Count,
    /// One of these words, in any case.
    OneOf(&'static [&'static str]),
    Text,
}

/// When a setting is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// As each statement is planned.
    Statement,
    /// Once, as the engine starts.
    Engine,
    /// Likewise, and a statement that would change it is refused rather than ignored.
    Connection,
}

const FORMATS: &[&str] =
    &["KAFKA", "DELIMITED", "JSON", "JSON_SR", "AVRO", "PROTOBUF", "PROTOBUF_NOSR", "NONE"];

macro_rules! settings {
    ($($constant:ident: $name:literal = $default:expr, $accepts:expr, $scope:ident, $doc:literal;)*) => {
        impl Setting {
            $(#[doc = $doc]
            pub const $constant: Self = {
                use Accepts::*;
                Self { name: $name, default: $default, accepts: $accepts, scope: Scope::$scope, doc: $doc }
            };)*

            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

settings! {
    SEMANTICS: "freshet.semantics" = Some("default"), OneOf(&["default", "ksqldb"]), Statement,
        "With `ksqldb`, queries treat NULLs, overflow and errors as ksqlDB does.";
    OFFSET_RESET: "auto.offset.reset" = None, OneOf(&["earliest", "latest"]), Statement,
        "Where a new query begins to read streams. Unset, it reads all that a topic holds.";
    COMMIT_INTERVAL: "commit.interval.ms" = None, Count, Engine,
        "The least time between two commits, read as the engine starts. Unset, a commit starts when the last one ends, or each second while a script with a data directory works off its input.";
    TRANSACTION_TIMEOUT: "transaction.timeout.ms" = None, Count, Engine,
        "How long Kafka lets a transaction stay open before it aborts it: 1000 or more. Unset, a minute.";
    SESSION_TIMEOUT: "session.timeout.ms" = Some("10000"), Count, Engine,
        "How long a process of a cluster may be silent before the others go on without it.";
    EPOCH_BYTES: "freshet.epoch.max.bytes" = None, Count, Engine,
        "The most input that one epoch reads. Unset, it grows with the state, up to 128 MiB.";
    TOPIC_PREFIX: "ksql.output.topic.name.prefix" = Some(""), Text, Statement,
        "Goes before a derived relation's name to name its topic.";
    KEY_FORMAT: "ksql.persistence.default.format.key" = Some("KAFKA"), OneOf(FORMATS), Statement,
        "The key format of a source that states none.";
    VALUE_FORMAT: "ksql.persistence.default.format.value" = None, OneOf(FORMATS), Statement,
        "The value format of a source that states none.";
    WRAP_SINGLE_VALUES: "ksql.persistence.wrap.single.values" = None, Boolean, Statement,
        "Whether a lone value column is written as a record, in formats that allow both ways.";
    NESTED_ERROR_SET_NULL: "ksql.nested.error.set.null" = Some("true"), Boolean, Statement,
        "Under ksqlDB's semantics, a failing part of an array, map or struct is NULL on its own.";
    CAST_PRESERVES_NULLS: "ksql.cast.strings.preserve.nulls" = Some("true"), Boolean, Statement,
        "If false, NULL cast to STRING is the text `null`.";
    COLLECT_LIST_LIMIT: "ksql.functions.collect_list.limit" = None, Count, Statement,
        "The most items that COLLECT_LIST keeps.";
    COLLECT_SET_LIMIT: "ksql.functions.collect_set.limit" = None, Count, Statement,
        "The most items that COLLECT_SET keeps.";
    SUBSTITUTE_VARIABLES: "ksql.variable.substitution.enable" = Some("true"), Boolean, Statement,
        "Whether `${name}` is replaced by the variable's value.";
    INSERT_VALUES: "ksql.insert.into.values.enabled" = Some("true"), Boolean, Statement,
        "Whether INSERT … VALUES is allowed.";
    REGISTRY_URL: "ksql.schema.registry.url" = None, Text, Connection,
        "The address of the Schema Registry.";
    REGISTRY_USER_INFO: "ksql.schema.registry.basic.auth.user.info" = None, Text, Connection,
        "The `user:password` for the Schema Registry.";
    REGISTRY_TOKEN: "ksql.schema.registry.bearer.auth.token" = None, Text, Connection,
        "A bearer token for the Schema Registry.";
    REGISTRY_TRUSTSTORE: "ksql.schema.registry.ssl.truststore.location" = None, Text, Connection,
        "A PEM file of the certificates that vouch for the Schema Registry.";
    REGISTRY_KEYSTORE: "ksql.schema.registry.ssl.keystore.location" = None, Text, Connection,
        "A PEM file of the certificate and key to show to the Schema Registry.";
    REGISTRY_BASIC_SOURCE: "ksql.schema.registry.basic.auth.credentials.source" = None,
        OneOf(&["URL", "USER_INFO"]), Connection,
        "Where the user and password for the Schema Registry are given.";
    REGISTRY_BEARER_SOURCE: "ksql.schema.registry.bearer.auth.credentials.source" = None,
        OneOf(&["STATIC_TOKEN"]), Connection,
        "Where the bearer token for the Schema Registry is given.";
    REGISTRY_CLUSTER: "ksql.schema.registry.bearer.auth.logical.cluster" = None, Text, Connection,
        "The Schema Registry cluster that the bearer token is for.";
    REGISTRY_POOL: "ksql.schema.registry.bearer.auth.identity.pool.id" = None, Text, Connection,
        "The identity pool that the bearer token is from.";
    REGISTRY_CONNECT_TIMEOUT: "ksql.schema.registry.http.connect.timeout.ms" = Some("10000"),
        Count, Connection, "How long to wait for a connection to the Schema Registry.";
    REGISTRY_READ_TIMEOUT: "ksql.schema.registry.http.read.timeout.ms" = Some("10000"),
        Count, Connection, "How long to wait for the Schema Registry's answer.";
}

/// Under these prefixes, ksqlDB passes a name on to Kafka Streams or to a client.
pub(super) const PASSED_ON: &[&str] = &[
    "ksql.streams.",
    "main.consumer.",
    "restore.consumer.",
    "global.consumer.",
    "consumer.",
    "producer.",
    "admin.",
];

/// Whether a name says how to log in to Kafka.
pub(super) fn is_for_kafka(name: &str) -> bool {
    name == "security.protocol" || name.starts_with("sasl.") || name.starts_with("ssl.")
}

/// Names without effect. One that ends in a dot stands for all that begin with it.
const IGNORED: &str = "
    acceptable.recovery.lag acks allow.auto.create.topics application.id application.server
    auto.commit.interval.ms batch.size buffer.memory buffered.records.per.partition
    built.in.metrics.version cache.max.bytes.buffering check.crcs client.dns.lookup client.id
    client.rack compression.type connections.max.idle.ms default. delivery.timeout.ms
    deserialization.exception.handler dsl.store.suppliers.class enable.auto.commit
    enable.idempotence enable.metrics.push exclude.internal.topics fetch.max.bytes
    fetch.max.wait.ms fetch.min.bytes group.id group.instance.id group.protocol
    heartbeat.interval.ms interceptor.classes isolation.level linger.ms max.block.ms
    max.in.flight.requests.per.connection max.partition.fetch.bytes max.poll.interval.ms
    max.poll.records max.request.size max.task.idle.ms max.warmup.replicas metadata.max.age.ms
    metadata.max.idle.ms metric.reporters metrics. num.standby.replicas num.stream.threads
    partition.assignment.strategy poll.ms probing.rebalance.interval.ms
    processing.exception.handler processing.guarantee production.exception.handler rack.aware.
    receive.buffer.bytes reconnect.backoff.max.ms reconnect.backoff.ms
    repartition.purge.interval.ms replication.factor request.timeout.ms retries
    retry.backoff.max.ms retry.backoff.ms rocksdb.config.setter send.buffer.bytes
    state.cleanup.delay.ms state.dir statestore.cache.max.bytes
    task.timeout.ms topic. topology.optimization upgrade.from
    window.size.ms windowstore.changelog.additional.retention.ms
    __emit.interval.ms.kstreams.outer.join.spurious.results.fix__
    __emit.interval.ms.kstreams.windowed.aggregation__

    ksql.assert. ksql.connect. ksql.create.or.replace.enabled ksql.endpoint.
    ksql.error.classifier. ksql.extension.dir ksql.fail.on.deserialization.error
    ksql.fail.on.production.error ksql.fetch.remote.hosts.max.timeout.seconds
    ksql.functions._global_. ksql.joins.foreign.key.enable ksql.key.format.enabled
    ksql.multicol.key.format.enabled
    ksql.functions.substring.legacy.args ksql.headers.columns.enabled ksql.heartbeat.
    ksql.hidden.topics ksql.idle.connection.timeout.seconds ksql.internal.
    ksql.json_sr.converter.deserializer.enabled ksql.lag.reporting. ksql.lambdas.enabled
    ksql.logging. ksql.max.push.queries ksql.metastore. ksql.metrics.
    ksql.new.query.planner.enabled ksql.persistent.prefix ksql.query. ksql.queryanonymizer.
    ksql.readonly.topics ksql.rowpartition.rowoffset.enabled ksql.runtime.feature.shared.enabled
    ksql.schema.registry.ssl.keystore.type ksql.schema.registry.ssl.truststore.type
    ksql.server.command. ksql.shared.runtimes.count ksql.shutdown.timeout.ms ksql.sink.
    ksql.source.table.materialization.enabled ksql.suppress. ksql.timestamp.throw.on.invalid
    ksql.transient. ksql.udf. ksql.udfs.enabled
";

pub(super) fn ignored_names() -> impl Iterator<Item = &'static str> {
    IGNORED.split_whitespace()
}
