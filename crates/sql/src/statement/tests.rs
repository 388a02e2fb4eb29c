use std::path::{Path, PathBuf};

use freshet_data::{Field, Type};
use freshet_formats::registry::{EmbeddedRegistry, Registry, Schema, SchemaKind};
use freshet_formats::{Encoding, Format};
use freshet_plan::{Relation, Storage};

use super::*;
use crate::ast::Statement;
use crate::{Variables, parse_statement, split};

/// A catalog in a world where every file exists and has the columns `ID` and `NAME`.
struct Bench {
    catalog: Catalog,
    settings: Settings,
    registry: EmbeddedRegistry,
}

impl World for Bench {
    fn registry(&self) -> Option<&dyn Registry> {
        Some(&self.registry)
    }

    fn resolve_path(&self, written: &str) -> Result<PathBuf, String> {
        Ok(Path::new("/data").join(written))
    }

    fn follows_files(&self) -> bool {
        false
    }

    fn is_pipe(&self, pattern: &Path, _: Option<&str>) -> Result<bool, String> {
        Ok(pattern == "-")
    }

    fn file_columns(&self, _: &Path, _: Option<&str>, _: &Encoding) -> Result<Vec<Field>, String> {
        Ok(vec![Field::new("ID", Type::BigInt), Field::new("NAME", Type::String)])
    }

    fn names_file(&self, pattern: &Path, file: &Path) -> bool {
        pattern == file
    }
}

const PETS: &str = "CREATE STREAM pets (id INT KEY, name STRING, born BIGINT)
    WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='DELIMITED', VALUE_DELIMITER='|');";

impl Bench {
    fn with(script: &str) -> Self {
        let (settings, registry) = Default::default();
        let mut bench = Self { catalog: Catalog::new("test_"), settings, registry };
        bench.run(script).unwrap();
        bench
    }

    fn run(&mut self, script: &str) -> Planned<()> {
        for text in split(script) {
            let Self { catalog, settings, .. } = &*self;
            let planner = Planner { catalog, settings, world: self, text: text.text };
            let definition = match parse_statement(text, &Variables::default())? {
                Statement::CreateSource(create) => planner.create_source(&create)?,
                Statement::CreateAs(create) => planner.create_as(&create)?,
                Statement::CreateType { name, ty, if_not_exists } => {
                    planner.create_type(&name, &ty, if_not_exists)?
                }
                Statement::InsertSelect { target, columns, properties, query } => {
                    planner.insert_select(&target, &columns, &properties, &query)?
                }
                Statement::InsertValues { target, columns, rows } => {
                    planner.insert_values(&target, &columns, &rows)?;
                    continue;
                }
                Statement::Drop { kind, name, if_exists, delete_topic } => {
                    planner.drop_relation(kind, &name, if_exists, delete_topic)?
                }
                Statement::Alter { kind, name, add } => planner.alter(kind, &name, &add)?,
                Statement::Control { action, query } => planner.control(action, query.as_ref())?,
                other => panic!("{other:?} needs no planning"),
            };
            definition.changes.into_iter().for_each(|change| self.catalog.apply(change));
        }
        Ok(())
    }

    #[track_caller]
    fn refuses(&mut self, statement: &str, saying: &str) {
        let Err(PlanError::Refused(error)) = self.run(statement) else {
            panic!("accepted: {statement}");
        };
        assert!(error.span.is_some(), "{error:?}");
        let said = format!("{} {}", error.message, error.hint.unwrap_or_default());
        assert!(said.contains(saying), "{statement}\nwas refused with: {said}");
    }

    fn relation(&self, name: &str) -> &Relation {
        &self.catalog.find(name).unwrap().relation
    }

    fn storage(&self, name: &str) -> &Storage {
        self.relation(name).storage.as_ref().unwrap()
    }

    fn formats(&self, name: &str) -> (Format, Format) {
        (self.storage(name).key.as_ref().unwrap().format, self.storage(name).value.format)
    }

    fn schema(&self, name: &str) -> String {
        schema_text(&self.relation(name).fields, &self.relation(name).roles)
    }
}

#[test]
fn bad_sources_are_refused_with_their_cause() {
    let mut bench = Bench::with(PETS);
    for (columns, properties, saying) in [
        ("a INT", "KAFKA_TOPIK='t'", "Did you mean \"KAFKA_TOPIC\""),
        ("a INT", "VALUE_FORMAT='JSON'", "where its records are"),
        ("a INT", "KAFKA_TOPIC='t'", "VALUE_FORMAT is missing"),
        ("a INT", "KAFKA_TOPIC='a b', FORMAT='JSON'", "cannot name a topic"),
        ("a INT", "KAFKA_TOPIC='t', FORMAT='JSON', KEY_FORMAT='JSON'", "cannot both be set"),
        ("a INT", "KAFKA_TOPIC='t', FORMAT='JSON', PARTITIONS=0", "above 0"),
        ("a INT", "KAFKA_TOPIC='t', VALUE_FORMAT='CSV'", "Use DELIMITED"),
        ("a INT", "KAFKA_TOPIC='t', FORMAT='JSON', GROWING=true", "does not apply"),
        ("a INT", "KAFKA_TOPIC='t', VALUE_FORMAT='AVRO', VALUE_SCHEMA_ID=1", "also be declared"),
        ("a INT KEY", "KAFKA_TOPIC='t', FORMAT='JSON', WINDOW_TYPE='hopping'", "need a size"),
        ("a MAP<STRING, INT> KEY", "KAFKA_TOPIC='t', FORMAT='JSON'", "holds a map"),
        ("a BYTES HEADER('h'), b BYTES HEADER('h')", "KAFKA_TOPIC='t'", "the same header"),
        ("a INT, a INT", "FILE='a.csv'", "two columns"),
        ("windowend BIGINT", "FILE='a.csv'", "reserved"),
        ("a STRNG", "FILE='a.csv'", "Did you mean \"STRING\""),
        ("a INT", "FILE='a.dat'", "what format"),
        ("a INT", "FILE='a.csv', TIMESTAMP='a'", "holds no time"),
        ("a STRING", "FILE='a.csv', TIMESTAMP='a'", "TIMESTAMP_FORMAT"),
        ("a BIGINT", "FILE='a.csv', TIMESTAMP='a', TIME_DOMAIN='ingress'", "ingress"),
        ("a INT", "FILE='a.csv', WATERMARK_DELAY='soon'", "'5 SECONDS'"),
        ("a INT", "FILE='a.json', ENVELOPE='debezium'", "tables only"),
    ] {
        bench.refuses(&format!("CREATE STREAM s ({columns}) WITH ({properties})"), saying);
    }
    bench.refuses("CREATE TABLE t (a INT) WITH (FILE='a.csv')", "PRIMARY KEY");
    bench.refuses(PETS, "already exists");
}

#[test]
fn columns_come_from_files_and_from_the_registry() {
    let mut bench = Bench::with("CREATE TABLE t (name STRING PRIMARY KEY) WITH (FILE='t.tsv')");
    assert_eq!(bench.schema("T"), "`NAME` STRING KEY, `ID` BIGINT");
    assert_eq!(bench.storage("T").value.delimiter, Some('\t'));

    let text = r#"{"type":"record","name":"R","fields":[{"name":"kg","type":"double"}]}"#.into();
    let schema = Schema { kind: SchemaKind::Avro, text, references: Vec::new() };
    bench.registry.register("w-value", &schema).unwrap();
    let keyless = "CREATE STREAM w WITH (KAFKA_TOPIC='w', FORMAT='AVRO')";
    bench.settings.set("freshet.semantics", "ksqldb").unwrap();
    bench.refuses(keyless, "w-key");
    bench.settings.unset("freshet.semantics").unwrap();
    bench.run(keyless).unwrap();
    assert_eq!(bench.schema("W"), "`KG` DOUBLE");
}

#[test]
fn derived_relations_inherit_the_formats_that_fit() {
    let by_two =
        "CREATE TABLE by_two AS SELECT name, born, COUNT(*) n FROM pets GROUP BY name, born";
    let mut bench = Bench::with(PETS);
    bench.settings.set("freshet.semantics", "ksqldb").unwrap();
    bench.refuses(by_two, "single field");
    bench.settings.unset("freshet.semantics").unwrap();
    bench.run(by_two).unwrap();
    assert_eq!(bench.formats("BY_TWO"), (Format::Json, Format::Delimited));
    assert_eq!(bench.storage("BY_TWO").value.delimiter, Some('|'));

    bench.run("CREATE STREAM f WITH (FILE='f.csv'); CREATE STREAM g AS SELECT * FROM f").unwrap();
    assert_eq!(bench.formats("G"), (Format::Kafka, Format::Json));
}

#[test]
fn derived_relations_inherit_the_watermark_delay() {
    let bench = Bench::with(&format!(
        "{PETS}
         CREATE STREAM whole WITH (FILE='a.csv');
         CREATE STREAM delayed WITH (FILE='b.csv', WATERMARK_DELAY='2 seconds');
         CREATE STREAM piped WITH (FILE='-', VALUE_FORMAT='CSV');
         CREATE STREAM a AS SELECT * FROM whole;
         CREATE STREAM b AS SELECT * FROM delayed;
         CREATE STREAM c AS SELECT * FROM piped;
         CREATE STREAM d AS SELECT a.id, born FROM a JOIN pets p WITHIN 1 HOUR ON a.id = p.born;"
    ));
    let delays = ["A", "B", "C", "D"].map(|name| bench.relation(name).timing.watermark_delay);
    assert_eq!(delays, [Some(i64::MAX / 2), Some(2000), None, None]);
}

#[test]
fn no_query_overwrites_a_source_or_feeds_itself() {
    let mut bench = Bench::with(&format!(
        "{PETS}
         CREATE STREAM f WITH (FILE='f.csv');
         CREATE STREAM g WITH (FILE='g.csv') AS SELECT * FROM f;
         CREATE STREAM copy AS SELECT * FROM pets;"
    ));
    bench.refuses("CREATE STREAM h WITH (FILE='f.csv') AS SELECT * FROM g", "would overwrite");
    bench.refuses("CREATE STREAM h WITH (FILE='g.csv') AS SELECT * FROM f", "overwrites");
    bench.refuses("CREATE STREAM h WITH (FILE='g.csv')", "overwrites");
    bench.refuses("INSERT INTO pets SELECT * FROM copy", "read again");
    bench.refuses("CREATE STREAM h WITH (KAFKA_TOPIC='pets') AS SELECT * FROM copy", "read again");
}

#[test]
fn what_is_in_use_cannot_be_dropped() {
    let mut bench = Bench::with(&format!(
        "{PETS}
         CREATE STREAM copy AS SELECT * FROM pets;
         INSERT INTO copy WITH (QUERY_ID='again') SELECT * FROM pets;"
    ));
    bench.refuses("DROP TABLE copy", "is a stream");
    bench.refuses("DROP STREAM copy", "used by AGAIN");
    bench.run("TERMINATE ALL").unwrap();
    bench.refuses("DROP STREAM pets", "source of COPY");
    bench.refuses("DROP STREAM ksql_processing_log", "read-only");
    bench.run("DROP STREAM copy; DROP STREAM pets; DROP STREAM IF EXISTS pets").unwrap();
    assert_eq!(bench.catalog.entries().count(), 1);
}

#[test]
fn a_replacement_keeps_its_query_and_may_only_append_columns() {
    let mut bench = Bench::with(&format!("{PETS} CREATE STREAM s AS SELECT id, name FROM pets;"));
    bench.refuses("CREATE OR REPLACE STREAM s AS SELECT id, born FROM pets", "only be added");
    bench.refuses(
        "CREATE OR REPLACE STREAM s WITH (FORMAT='JSON') AS SELECT * FROM pets",
        "formats",
    );
    bench.refuses("ALTER STREAM s ADD COLUMN c INT", "come from its query");
    bench.refuses("ALTER STREAM pets ADD COLUMN name INT", "two columns");
    bench.run("ALTER STREAM pets ADD COLUMN kg DOUBLE").unwrap();
    bench.run("CREATE OR REPLACE STREAM s AS SELECT id, name, kg FROM pets WHERE kg > 1").unwrap();
    assert_eq!(bench.schema("S"), "`ID` INTEGER KEY, `NAME` STRING, `KG` DOUBLE");
    let ids: Vec<_> = bench.catalog.queries().iter().map(|entry| &entry.query.id.0).collect();
    assert_eq!(ids, ["CSAS_S_0"]);

    bench.run("CREATE TABLE t AS SELECT id, MAX(kg) m FROM pets GROUP BY id").unwrap();
    let other = "CREATE OR REPLACE TABLE t AS SELECT id, MIN(kg) m FROM pets GROUP BY id";
    bench.run(other).unwrap();
    bench.settings.set("freshet.semantics", "ksqldb").unwrap();
    bench.refuses(&other.replace("MIN", "SUM"), "aggregates cannot change");
}

#[test]
fn inserted_values_must_fit() {
    let mut bench = Bench::with(&format!(
        "{PETS} CREATE TABLE t (k INT PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='t', FORMAT='JSON');"
    ));
    bench.run("INSERT INTO pets (rowtime, name) VALUES (1, 'Rex'), (2, NULL)").unwrap();
    bench.refuses("INSERT INTO pets VALUES (1, 'Rex')", "2 values for 3 columns");
    bench.refuses("INSERT INTO pets (nme) VALUES ('Rex')", "Did you mean \"NAME\"");
    bench.refuses("INSERT INTO pets (id, id) VALUES (1, 1)", "twice");
    bench.refuses("INSERT INTO t (v) VALUES (1)", "PRIMARY KEY");

    let misspelt = "INSERT INTO t (k, s) VALUES (1, ARRAY[STRUCT(a := 1, bb := 2)])";
    bench.run("ALTER TABLE t ADD COLUMN s ARRAY<STRUCT<a INT, b INT>>").unwrap();
    bench.refuses(misspelt, "does not fit");
    bench.settings.set("freshet.semantics", "ksqldb").unwrap();
    bench.run(misspelt).unwrap();
}

#[test]
fn custom_types_cannot_grow_without_bound() {
    let mut bench = Bench::with("CREATE TYPE t0 AS INT");
    let doubling = (1..40).map(|n| format!("CREATE TYPE t{n} AS STRUCT<a t{0}, b t{0}>;", n - 1));
    bench.refuses(&doubling.collect::<String>(), "parts");
}
