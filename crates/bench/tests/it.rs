//! The Nexmark benchmark at a small scale, for its comparison of each result with DuckDB's.

use std::path::Path;
use std::process::Command;

#[test]
fn nexmark_equals_duckdb() {
    let bench = Path::new(env!("CARGO_BIN_EXE_freshet-bench"));
    let freshet = bench.with_file_name("freshet");
    assert!(freshet.exists(), "`cargo xtask test` builds {}", freshet.display());
    let results = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(bench);
    command.args(["nexmark", "--scale=0.005", "--workers=2", "--freshet"]).arg(freshet);
    let output = command.arg("--results").arg(results.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("| DuckDB |").count(), 23);
}
