//! The grammar of `freshet server` and `freshet user`.

use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

use crate::args::EngineArgs;

const SERVER_EXAMPLES: &str = "\
Examples:
  freshet server
  freshet server --script views.sql --kafka localhost:9092
  freshet server --listen 0.0.0.0:8088 --tls-cert server.pem

Data is kept in ./freshet-data unless --data-dir says otherwise.";

#[derive(Args)]
#[command(after_help = SERVER_EXAMPLES)]
pub struct ServerArgs {
    /// Where the console, the REST API and /metrics are served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8088")]
    pub listen: String,
    /// Where the Postgres protocol is served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5488")]
    pub pg_listen: String,
    /// Statements to run before any client's
    #[arg(long, value_name = "FILE")]
    pub script: Option<PathBuf>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    #[command(flatten)]
    pub access: AccessArgs,
    #[command(flatten)]
    pub limits: LimitArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct AccessArgs {
    /// The file that `freshet user` keeps [default: users.json in the data directory]
    #[arg(long, value_name = "FILE")]
    pub users: Option<PathBuf>,
    /// Speak only TLS, with the certificate chain and key in this PEM file
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The key, if it is in a file of its own
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Let clients use FILE, with paths inside this directory
    #[arg(long, value_name = "DIR")]
    pub files: Option<PathBuf>,
    /// A host name that HTTP clients reach the server by. May be repeated
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// Where the other servers with this --service-id reach this one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    #[arg(requires = "kafka", conflicts_with = "peers")]
    pub peer_listen: String,
    /// Keep a copy of the state, and work only in place of a server that has gone
    #[arg(long, requires = "kafka", conflicts_with = "peers")]
    pub standby: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// Open connections, on each protocol
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = value_parser!(u32).range(1..))]
    pub max_connections: u32,
    /// Push queries running at once
    #[arg(long, value_name = "N", default_value_t = 2048)]
    pub max_push_queries: u32,
    /// How long a query may take, unless it is a push query
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    pub query_timeout: u32,
    /// How much memory a client's query may take
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    pub query_memory: u32,
    /// How long a client may leave rows unread, or take to send a request
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    pub client_timeout: u32,
}

#[derive(Args)]
pub struct UserArgs {
    #[command(subcommand)]
    pub action: UserAction,
    /// The server's data directory
    #[arg(long, value_name = "DIR", global = true, default_value = super::DATA_DIR)]
    pub data_dir: PathBuf,
    /// The file of users [default: users.json in the data directory]
    #[arg(long, value_name = "FILE", global = true)]
    pub users: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum UserAction {
    /// Add a user, or change one. The password is asked for, or read from standard input
    Add {
        name: String,
        /// Let the user change things, and not only read
        #[arg(long)]
        admin: bool,
    },
    /// Remove a user
    Remove { name: String },
    /// Print the users and their roles
    List,
}
