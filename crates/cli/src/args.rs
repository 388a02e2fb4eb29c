//! The command line's grammar.

use std::path::PathBuf;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue};
use clap::{Args, Parser, Subcommand};

use crate::demo::DemoArgs;
use crate::output::Format;
use crate::server::{ServerArgs, UserArgs};
use crate::shell::ShellArgs;

const EXAMPLES: &str = "\
Examples:
  freshet demo                                     Watch a shop's sales move in a browser
  freshet run orders.sql                           Run a script and print its results
  freshet run orders.sql --kafka localhost:9092    The same, with the topics in Kafka
  freshet server                                   Serve queries on localhost:8088 and :5488
  freshet test -s orders.sql -i in.json            Try a script on a few records

Exit status:
  0  done          2  wrong usage                 4  done, but records were set aside
  1  failed        3  a statement was refused";

const RUN_EXAMPLES: &str = "\
Examples:
  freshet run orders.sql
  freshet run orders.sql --format csv > sales.csv
  freshet run orders.sql --kafka localhost:9092 --follow
  freshet run orders.sql --peers one:2101,two:2101 --index 0 --peer-secret secret
  echo 'SHOW TOPICS;' | freshet run - --kafka localhost:9092";

const TEST_EXAMPLES: &str = "\
Examples:
  freshet test -s orders.sql -i input.json                     Print what comes out
  freshet test -s orders.sql -i input.json -o expected.json    Compare it";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(freshet completions bash)
  freshet completions fish > ~/.config/fish/completions/freshet.fish";

/// Streaming SQL over files and Kafka topics.
#[derive(Parser)]
#[command(name = "freshet", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// Exits after wrong usage, `--help` or `--version`.
    pub fn from_arguments() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
                && word.contains(['.', '/'])
            {
                let tip = StyledStr::from(format!("to run a script, use 'freshet run {word}'"));
                error.remove(ContextKind::SuggestedSubcommand);
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
            }
            error.exit()
        })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script of SQL statements
    #[command(after_help = RUN_EXAMPLES)]
    Run(RunArgs),
    /// Keep queries running, and serve ksqlDB's REST API and the Postgres protocol
    Server(Box<ServerArgs>),
    /// Type statements, for a server or for an engine of the shell's own
    Shell(ShellArgs),
    /// Serve an invented shop, with a live dashboard to open in a browser
    Demo(DemoArgs),
    /// Add, remove or list the users that a server admits
    User(UserArgs),
    /// Run a script on given records, and print or check what comes out
    #[command(after_help = TEST_EXAMPLES)]
    Test(TestArgs),
    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct RunArgs {
    /// The SQL file, or - for standard input
    pub script: PathBuf,
    /// Keep reading new input until interrupted
    #[arg(long)]
    pub follow: bool,
    /// How results are printed
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Args)]
pub struct TestArgs {
    /// The statements
    #[arg(short, long, value_name = "FILE")]
    pub sql_file: PathBuf,
    /// The records to read, as JSON
    #[arg(short, long, value_name = "FILE")]
    pub input_file: Option<PathBuf>,
    /// The records that must come out, as JSON
    #[arg(short, long, value_name = "FILE")]
    pub output_file: Option<PathBuf>,
    /// Worker threads
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = workers)]
    pub workers: usize,
    #[command(flatten)]
    pub settings: SettingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// Worker threads in this process [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = workers)]
    pub workers: Option<usize>,
    /// Keep topics in Kafka, instead of the embedded log
    #[arg(long, value_name = "HOST:PORT")]
    pub kafka: Option<String>,
    /// Where data is kept [default: ./freshet-data for a server, else a temporary directory]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Keep the copy of the state in an object store, instead of a Kafka topic
    #[arg(long, value_name = "s3://BUCKET/PREFIX", requires = "kafka")]
    pub checkpoints: Option<String>,
    /// State beyond a third of this goes to disk, as in 4GB [default: 60% of the memory]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory_limit: Option<usize>,
    /// Tells this deployment from others that use the same Kafka
    #[arg(long, value_name = "NAME", value_parser = service_id)]
    pub service_id: Option<String>,
    /// The addresses of all processes of a cluster, in the same order for each
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',', requires = "index")]
    #[arg(value_parser = address)]
    pub peers: Vec<String>,
    /// This process's place among --peers, from 0. Process 0 prints the results
    #[arg(long, value_name = "I", requires = "peers")]
    pub index: Option<usize>,
    /// A file with the secret that a cluster's processes share. Needed off loopback
    #[arg(long, value_name = "FILE")]
    pub peer_secret: Option<PathBuf>,
    #[command(flatten)]
    pub settings: SettingArgs,
}

#[derive(Args)]
pub struct SettingArgs {
    /// A setting, as in SET 'KEY'='VALUE'. May be repeated, and overrides --config
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A properties file of settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

fn workers(text: &str) -> Result<usize, String> {
    let most = freshet_data::SHARDS;
    let count = text.parse().ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| format!("give a number from 1 to {most}"))
}

fn memory(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_uppercase().trim_end_matches('B').trim_end_matches('I') {
        "" => Some(0),
        "K" => Some(10),
        "M" => Some(20),
        "G" => Some(30),
        "T" => Some(40),
        _ => None,
    };
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(shift)
        .map(|(number, shift)| (number * (1_u64 << shift) as f64) as usize);
    bytes
        .filter(|&bytes| bytes >= 16 << 20)
        .ok_or_else(|| "expected a size of 16MB or more, such as 512MB or 4GB".into())
}

/// It becomes part of topics' names.
fn service_id(text: &str) -> Result<String, &'static str> {
    let fits = text.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next));
    if fits { Ok(text.into()) } else { Err("use only ASCII letters, digits, ., _ and -") }
}

fn address(text: &str) -> Result<String, &'static str> {
    match text.trim().rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
            Ok(text.trim().into())
        }
        _ => Err("give a host and a port, as in localhost:2101"),
    }
}
