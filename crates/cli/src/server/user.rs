//! `freshet user`.

use std::io::{self, IsTerminal, Write};

use freshet_server::{Role, Users};

use super::USERS_FILE;
use super::args::{UserAction, UserArgs};
use crate::failure::{Exit, Failure, Result};
use crate::terminal;

pub fn user(UserArgs { action, data_dir, users }: UserArgs) -> Result<Exit> {
    let path = users.unwrap_or_else(|| data_dir.join(USERS_FILE));
    let mut users = Users::load(&path)?;
    match action {
        UserAction::Add { name, admin } => {
            let password = password()
                .map_err(|why| Failure::failed(format_args!("cannot read the password: {why}")))?;
            users.add(&name, if admin { Role::Admin } else { Role::ReadOnly }, &password)?;
        }
        UserAction::Remove { name } => {
            let unknown = || Failure::failed(format_args!("there is no user \"{name}\""));
            users.remove(&name).ok_or_else(unknown)?;
        }
        UserAction::List => {
            for (name, user) in users.iter() {
                let role = if user.role == Role::Admin { "admin" } else { "read-only" };
                writeln!(io::stdout(), "{name}\t{role}")?;
            }
            return Ok(Exit::Done);
        }
    }
    users.save(&path)?;
    terminal::say(&format!("Saved {}. A server reads it as it starts.", path.display()));
    Ok(Exit::Done)
}

fn password() -> io::Result<String> {
    if !io::stdin().is_terminal() {
        return io::stdin().lines().next().unwrap_or_else(|| Ok(String::new()));
    }
    let password = rpassword::prompt_password("Password: ")?;
    if password != rpassword::prompt_password("Again: ")? {
        return Err(io::Error::other("the two differ"));
    }
    Ok(password)
}
