//! `freshet shell`, on an engine of its own and on a server.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::rest_clients::{installed, succeeds};
use crate::rest_support::{PETS, Server, add_user};
use crate::support::{Ran, Sandbox, lines};

fn piped(sandbox: &Sandbox, flags: &[&str], input: &str) -> Ran {
    let mut command = sandbox.command(&[&["shell"], flags].concat());
    let mut shell = command.env("FRESHET_PASSWORD", "right").stdin(Stdio::piped()).spawn().unwrap();
    // It may have been refused already.
    drop(shell.stdin.take().unwrap().write_all(input.as_bytes()));
    shell.wait_with_output().unwrap().into()
}

#[test]
fn a_script_gives_the_same_here_and_on_a_server() {
    let sandbox = Sandbox::new();
    sandbox.write("sql/outer.sql", "DEFINE pet = 'cat'; RUN SCRIPT 'inner.sql';");
    sandbox.write("sql/inner.sql", format!("{PETS} INSERT INTO pets VALUES (1, '${{pet}}');"));
    let input = "RUN SCRIPT 'sql/outer.sql';
        SELECT id, 1.50 AS d, STRUCT(t := CAST('2024-03-09' AS DATE)) AS s, NULL AS n FROM pets
        WHERE kind = '${pet}';
        SELECT id,
          kinds FROM pets;
        SELECT 'not reached';";
    let server = Server::start(&sandbox, &[]);
    for flags in [&[][..], &[server.http.as_str()]] {
        let ran = piped(&sandbox, flags, input);
        ran.exits(3).says("<stdin>:5:11").says(" ^^^^^\n").says("Did you mean \"KIND\"?");
        let wanted = [
            "Table created",
            " ID |    D | S                  | N",
            "----+------+--------------------+------",
            "  1 | 1.50 | {\"T\":\"2024-03-09\"} | NULL",
            "(1 row)",
        ];
        assert_eq!(lines(&ran.stdout), wanted);
    }
    let described = piped(&sandbox, &[&server.http], "DESCRIBE pets;");
    assert!(lines(&described.exits(0).stdout).contains(&" ID   | INTEGER | KEY"));
}

#[test]
fn a_server_with_users_needs_one() {
    let sandbox = Sandbox::new();
    add_user(&sandbox, "ada", "right", &[]);
    add_user(&sandbox, "bob", "different", &[]);
    let server = Server::start(&sandbox, &[]);
    piped(&sandbox, &[&server.http, "--user=ada"], "SELECT 1;").exits(0);
    piped(&sandbox, &[&server.http, "--user=ada"], PETS).exits(1).says("read-only");
    piped(&sandbox, &[&server.http, "--user=bob"], "").exits(1).says("password");
    let ran = piped(&sandbox, &[&format!("http://ada:right@{}", server.http)], "");
    assert!(!ran.exits(2).stderr.contains("right"));
}

#[test]
fn at_a_terminal() {
    let Some(python) = installed("FRESHET_TEST_PYTHON") else { return };
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    for url in [None, Some(&server.http)] {
        let (home, mut command) = (Sandbox::new(), Command::new(&python));
        command.args(["shell_terminal.py", env!("CARGO_BIN_EXE_freshet"), "shell"]).args(url);
        succeeds(command.env("HOME", home.path("")).env("TERM", "xterm").env_remove("NO_COLOR"));
    }
}
