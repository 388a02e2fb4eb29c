//! Custom windows and `PROCESS`, against the built-in windows that they can imitate.

use crate::support::Sandbox;

/// What a query prints over rows that are out of order, on which runs must agree.
fn result(delay: &str, query: &str) -> String {
    let sandbox = Sandbox::new();
    let row = |n: i64| format!("{},{},{n}\n", n * n % 7, 10_000 + n * 10 - n * 7919 % 300);
    sandbox.write("s.csv", format!("k,t,v\n{}", (0..600).map(row).collect::<String>()));
    let script = format!(
        "CREATE STREAM s (k INT, t BIGINT, v BIGINT) WITH (FILE='s.csv', TIMESTAMP='t'{delay});
         {query}; SELECT COUNT(*) AS set_aside FROM KSQL_PROCESSING_LOG;"
    );
    let runs = [["--workers", "1", "--format", "csv"], ["--workers", "3", "--format", "csv"]];
    let whole = sandbox.run(&script, &runs[0]);
    let cut =
        sandbox.run(&script, &[&runs[1][..], &["--set", "freshet.epoch.max.bytes=500"]].concat());
    assert!(whole.stdout.lines().count() > 50, "{}{}", whole.stdout, whole.stderr);
    cut.prints(&whole.stdout);
    whole.stdout
}

const LATE: &str = ", WATERMARK_DELAY='50 MILLISECONDS'";

fn windows(window: &str, end: &str, emit: &str) -> String {
    let kind = if emit.contains("WATERMARK") { "STREAM" } else { "TABLE" };
    let query = format!(
        "CREATE {kind} w AS SELECT k, WINDOWSTART AS since, {end} AS until, SUM(v) AS total FROM s
           WINDOW {window}, GRACE PERIOD 40 MILLISECONDS) GROUP BY k {emit};
         SELECT k, since, until, total FROM w ORDER BY k, since, until, total"
    );
    result(LATE, &query)
}

#[test]
fn custom_windows_can_hop() {
    let custom = "CUSTOM (SIZE 200 MILLISECONDS, ASSIGN TRANSFORM(ARRAY[0, 100], back =>
        STRUCT(a := ROWTIME / 100 * 100 - back, b := ROWTIME / 100 * 100 - back + 200))";
    let hopping = "HOPPING (SIZE 200 MILLISECONDS, ADVANCE BY 100 MILLISECONDS";
    for emit in ["EMIT FINAL", "EMIT ON WATERMARK LATE EVERY 1 ROWS"] {
        assert_eq!(windows(custom, "WINDOWEND", emit), windows(hopping, "WINDOWEND", emit));
    }
}

#[test]
fn custom_windows_can_be_sessions() {
    let custom = "CUSTOM (SIZE 31 MILLISECONDS, ASSIGN ARRAY[STRUCT(a := t, b := t + 31)],
        MERGE WHEN SECOND_START < FIRST_END";
    for emit in ["EMIT CHANGES", "EMIT FINAL"] {
        let sessions = windows("SESSION (30 MILLISECONDS", "WINDOWEND + 31", emit);
        assert_eq!(windows(custom, "WINDOWEND", emit), sessions);
    }
}

#[test]
fn state_and_timers_can_be_tumbling_windows() {
    let process = "
        CREATE FUNCTION step(sums MAP<STRING, BIGINT>, t BIGINT, v BIGINT, due BIGINT)
          RETURNS STRUCT<sums MAP<STRING, BIGINT>, output ARRAY<STRUCT<until BIGINT, total BIGINT>>,
            timers ARRAY<STRUCT<at BIGINT, clock BOOLEAN, cancel BOOLEAN>>>
          LANGUAGE JAVASCRIPT AS $$
            const at = due ?? t - t % 100 + 100, {[at]: total = 0, ...rest} = sums ?? {};
            if (due) return {sums: rest, output: [{until: at, total}]};
            return {sums: {...rest, [at]: total + v}, timers: [{at}]};
          $$;
        CREATE STREAM w AS SELECT k, output->* FROM PROCESS(TABLE s PARTITION BY k,
          STATE MAP<STRING, BIGINT>, step(STATE, ROWTIME, v, WATERMARK_TIMER));";
    let tumbling = "CREATE TABLE w AS SELECT k, WINDOWEND AS until, SUM(v) AS total FROM s
        WINDOW TUMBLING (SIZE 100 MILLISECONDS) GROUP BY k;";
    for delay in ["", ", WATERMARK_DELAY='300 MILLISECONDS'"] {
        let [own, built_in] = [process, tumbling].map(|w| {
            result(delay, &format!("{w} SELECT k, until, total FROM w ORDER BY k, until"))
        });
        assert_eq!(own, built_in);
    }
}
