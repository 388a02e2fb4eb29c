//! Reports as the JSON that ksqlDB's clients read.

use freshet_data::{Field, Type};
use freshet_engine::report::{
    Description, Explanation, FunctionFacts, Report, RunningQuery, Topic,
};
use freshet_engine::runtime::QueryState;
use freshet_formats::{JsonWriter, Spelling};
use freshet_plan::{EventTime, Relation, Role, WindowedKey};
use freshet_sql::ast::RelationKind;
use freshet_sql::{RelationEntry, Scope, ShownSetting};
use serde_json::{Map, Value, json};

use crate::Server;

pub fn entity(kind: &str, statement: &str, fields: Value) -> Value {
    let mut entity = json!({"@type": kind, "statementText": statement});
    merge(&mut entity, fields);
    entity["warnings"] = json!([]);
    entity
}

fn merge(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

fn each<T>(items: &[T], describe: impl Fn(&T) -> Value) -> Value {
    items.iter().map(describe).collect()
}

/// The entity's type, and its own fields.
pub fn report(report: &Report, server: &Server) -> (&'static str, Value) {
    let explained = |explanation: &Explanation| query(explanation, &server.config.listen);
    match report {
        Report::Relations(RelationKind::Stream, all) => {
            ("streams", json!({"streams": each(all, listed)}))
        }
        Report::Relations(_, all) => ("tables", json!({"tables": each(all, listed)})),
        Report::Description(one) => {
            ("sourceDescription", json!({"sourceDescription": source(one)}))
        }
        Report::Descriptions(all) => {
            ("source_descriptions", json!({"sourceDescriptions": each(all, source)}))
        }
        Report::Queries(all) => {
            let push = server.push_queries.list().into_iter().map(|(id, statement)| {
                json!({
                    "id": id, "queryString": statement, "sinks": [], "sinkKafkaTopics": [],
                    "statusCount": {"RUNNING": 1}, "state": "RUNNING", "queryType": "PUSH",
                })
            });
            ("queries", json!({"queries": all.iter().map(running).chain(push).collect::<Value>()}))
        }
        Report::Explanation(one) => {
            ("queryDescription", json!({"queryDescription": explained(one)}))
        }
        Report::Explanations(all) => {
            ("query_descriptions", json!({"queryDescriptions": each(all, explained)}))
        }
        Report::Topics { topics, extended } => {
            let kind = if *extended { "kafka_topics_extended" } else { "kafka_topics" };
            (kind, json!({"topics": each(topics, |one| topic(one, *extended))}))
        }
        Report::Properties(settings) => ("properties", properties(settings, server)),
        Report::Functions(all) => {
            let listed =
                |f: &FunctionFacts| json!({"name": f.name, "type": f.kind, "category": f.category});
            ("function_names", json!({"functions": each(all, listed)}))
        }
        Report::Function(one) => ("describe_function", function(one)),
        Report::Types(types) => {
            let types = types.iter().map(|(name, ty)| (name.clone(), schema(ty)));
            ("type_list", json!({"types": types.collect::<Map<_, _>>()}))
        }
        Report::Dashboards(all) => ("dashboards", json!({"dashboards": all})),
        Report::Indexes(all) => {
            let all = each(
                all,
                |index| json!({"name": index.name, "table": index.table, "columns": index.columns}),
            );
            ("indexes", json!({"indexes": all}))
        }
        Report::Variables(all) => {
            let all = each(all, |(name, value)| json!({"name": name, "value": value}));
            ("variables", json!({"variables": all}))
        }
        Report::TopicAsserted { topic, exists } => {
            ("assert_topic", json!({"topicName": topic, "exists": exists}))
        }
        Report::SchemaAsserted { subject, id, exists } => {
            ("assert_schema", json!({"subject": subject, "id": id, "exists": exists}))
        }
        other => ("rows", json!({"rows": rows(other)})),
    }
}

/// A report that ksqlDB has no entity for, as one object a row.
fn rows(report: &Report) -> Value {
    let table = report.table();
    let writer = JsonWriter::new(&Type::Struct(table.fields), Spelling::Readable);
    each(&table.rows, |row| {
        let mut text = Vec::new();
        writer.write_row(row.iter().map(freshet_data::Value::datum), &mut text);
        serde_json::from_slice(&text).expect("the writer writes JSON")
    })
}

/// What a listing and a description share. Where ksqlDB always has text, so has this.
fn summary(entry: &RelationEntry) -> Value {
    let (relation, storage) = (&entry.relation, entry.relation.storage.as_ref());
    let key = storage.and_then(|storage| storage.key.as_ref());
    json!({
        "type": if entry.kind() == RelationKind::Stream { "STREAM" } else { "TABLE" },
        "name": relation.name,
        "topic": relation.topic().unwrap_or_default(),
        "keyFormat": key.map_or("NONE".into(), |key| key.format.to_string()),
        "valueFormat": storage.map_or("NONE".into(), |storage| storage.value.format.to_string()),
    })
}

fn listed(entry: &RelationEntry) -> Value {
    let mut listed = summary(entry);
    listed["isWindowed"] = entry.relation.window.is_some().into();
    listed
}

fn source(description: &Description) -> Value {
    let Description { entry, extended, readers, writers, dependents, topic, .. } = description;
    let Relation { fields: columns, roles, window, timing, .. } = &entry.relation;
    let timestamp = match &timing.event_time {
        EventTime::Column { field, .. } => &columns[*field].name,
        _ => "",
    };
    let statuses = || writers.iter().map(|writer| &writer.status);
    let statistic = |name, count: u64| match extended {
        true if !writers.is_empty() => format!("{name}: {count}"),
        _ => String::new(),
    };
    let mut source = summary(entry);
    let more = json!({
        "windowType": window.map(window_type),
        "fields": fields(columns, roles),
        "readQueries": each(readers, running),
        "writeQueries": each(writers, running),
        "timestamp": timestamp,
        "statistics": statistic("total-messages", statuses().map(|s| s.rows_written).sum()),
        "errorStats": statistic("failed-messages", statuses().flat_map(|s| s.set_aside.values()).sum()),
        "extended": extended,
        "partitions": topic.as_ref().map_or(0, |topic| topic.info.partitions),
        "replication": topic.as_ref().map_or(0, |topic| topic.info.replicas),
        "statement": entry.statement,
        "queryOffsetSummaries": [],
        "sourceConstraints": dependents,
        "clusterStatistics": [],
        "clusterErrorStats": [],
    });
    merge(&mut source, more);
    source
}

fn window_type(window: WindowedKey) -> &'static str {
    match window {
        WindowedKey::Tumbling { .. } => "TUMBLING",
        WindowedKey::Hopping { .. } => "HOPPING",
        WindowedKey::Session => "SESSION",
    }
}

/// A field that has no role is a value. A window's bounds are not part of a schema.
pub fn fields(fields: &[Field], roles: &[Role]) -> Value {
    let describe = |(index, Field { name, ty }): (usize, &Field)| {
        let mut field = json!({"name": name, "schema": schema(ty)});
        match roles.get(index) {
            Some(Role::WindowStart | Role::WindowEnd) => return None,
            Some(Role::Key) => field["type"] = "KEY".into(),
            Some(Role::Headers) => field["type"] = "HEADER".into(),
            Some(Role::Header(key)) => {
                merge(&mut field, json!({"type": "HEADER", "headerKey": key}))
            }
            Some(Role::Value) | None => {}
        }
        Some(field)
    };
    fields.iter().enumerate().filter_map(describe).collect()
}

fn schema(ty: &Type) -> Value {
    let (name, inner, member) = match ty {
        Type::Struct(inner) => ("STRUCT".into(), Some(fields(inner, &[])), None),
        Type::Array(item) => ("ARRAY".into(), None, Some(schema(item))),
        Type::Map(_, value) => ("MAP".into(), None, Some(schema(value))),
        Type::Decimal { .. } => ("DECIMAL".into(), None, None),
        other => (other.to_string(), None, None),
    };
    let mut schema = json!({"type": name, "fields": inner, "memberSchema": member});
    if let Type::Decimal { precision, scale } = ty {
        schema["parameters"] = json!({"precision": precision, "scale": scale});
    }
    schema
}

fn state(query: &RunningQuery) -> &'static str {
    match query.status.state {
        QueryState::Running => "RUNNING",
        QueryState::Paused => "PAUSED",
        QueryState::Failed(_) => "ERROR",
    }
}

fn running(query: &RunningQuery) -> Value {
    json!({
        "id": query.id.0,
        "queryString": query.statement,
        "sinks": [query.sink],
        "sinkKafkaTopics": query.sink_topic.as_slice(),
        "statusCount": {state(query): 1},
        "state": state(query),
        "queryType": "PERSISTENT",
    })
}

fn query(explanation: &Explanation, host: &str) -> Value {
    let Explanation { running, statement, roles, window, sources, sink, plan, .. } = explanation;
    let errors = running.iter().filter_map(|query| match &query.status.state {
        QueryState::Failed(why) => {
            Some(json!({"timestamp": 0, "errorMessage": why, "type": "UNKNOWN"}))
        }
        _ => None,
    });
    let hosts = running.iter().map(|query| (host.to_owned(), state(query).into()));
    json!({
        "id": running.as_ref().map_or("", |query| &query.id.0),
        "statementText": statement,
        "windowType": window.map(window_type),
        "fields": fields(&explanation.fields, roles),
        "sources": sources,
        "sinks": sink.as_slice(),
        "topology": plan,
        "executionPlan": plan,
        "overriddenProperties": {},
        "ksqlHostQueryStatus": hosts.collect::<Map<_, _>>(),
        "state": running.as_ref().map(state),
        "queryType": if sink.is_some() { "PERSISTENT" } else { "PUSH" },
        "queryErrors": errors.collect::<Value>(),
        "tasksMetadata": [],
        "consumerGroupId": "",
    })
}

fn topic(topic: &Topic, extended: bool) -> Value {
    let replicas = vec![topic.info.replicas; topic.info.partitions as usize];
    let mut described = json!({"name": topic.name, "replicaInfo": replicas});
    if extended {
        // Freshet's own queries read through no consumer group.
        merge(&mut described, json!({"consumerCount": 0, "consumerGroupCount": 0}));
    }
    described
}

fn properties(settings: &[ShownSetting], server: &Server) -> Value {
    let property = |setting: &ShownSetting| {
        let editable = setting.scope == Scope::Statement;
        json!({
            "name": setting.name, "scope": "KSQL", "value": setting.value,
            "editable": editable, "level": if editable { "QUERY" } else { "SERVER" },
        })
    };
    let at_start = server.engine.config().settings.shown();
    let names = |wanted: &dyn Fn(&ShownSetting) -> bool| -> Vec<&str> {
        settings.iter().filter(|one| wanted(one)).map(|one| one.name.as_str()).collect()
    };
    json!({
        "properties": each(settings, property),
        "overwrittenProperties": names(&|setting| !at_start.contains(setting)),
        "defaultProperties": names(&|setting| setting.is_default),
    })
}

fn function(function: &FunctionFacts) -> Value {
    let overloads = each(&function.signatures, |(types, returns)| {
        let arguments = each(types, |ty| {
            let (ty, variadic) = (ty.trim_end_matches("..."), ty.ends_with("..."));
            json!({"name": "", "type": ty, "description": "", "isVariadic": variadic})
        });
        json!({
            "arguments": arguments, "argumentTypes": types,
            "returnType": returns, "description": function.description,
        })
    });
    json!({
        "name": function.name, "description": function.description, "author": "Freshet",
        "version": super::info::VERSION, "path": "internal", "type": function.kind,
        "functions": overloads,
    })
}
