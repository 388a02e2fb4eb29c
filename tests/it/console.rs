//! The console's tests, which are in `crates/server/console/tests` and drive a real browser.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Ran, root};

const MISSING: &str = "it needs `npm ci` in crates/server/console, and chromium on the PATH or \
                       a browser's path in FRESHET_TEST_BROWSER";

fn browser() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&path).map(|directory| directory.join("chromium"));
    let given = env::var_os("FRESHET_TEST_BROWSER").map(PathBuf::from);
    given.or_else(|| candidates.find(|path| path.is_file()))
}

#[test]
fn the_console_works_in_a_browser() {
    let directory = root().join("crates/server/console");
    let Some(browser) = browser().filter(|_| directory.join("node_modules").is_dir()) else {
        assert!(env::var("CI").as_deref() != Ok("true"), "{MISSING}");
        // Unlike `eprintln!`, this is not captured.
        return io::stderr()
            .write_all(format!("SKIPPED the console: {MISSING}\n").as_bytes())
            .unwrap();
    };
    let mut npm = Command::new("npm");
    npm.arg("test").current_dir(directory);
    npm.env("FRESHET", env!("CARGO_BIN_EXE_freshet")).env("FRESHET_TEST_BROWSER", browser);
    Ran::from(npm.output().unwrap()).exits(0);
}
