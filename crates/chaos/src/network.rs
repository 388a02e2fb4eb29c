//! Machines on a network that can be cut, made of Linux's namespaces.
//!
//! None of it has a name or touches the host's network, so it all ends with this process.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// This process's own address, and so the broker's.
pub const HUB: &str = "10.77.0.1";
const IS_INSIDE: &str = "FRESHET_CHAOS_IS_INSIDE";

/// Runs this program again in a network of its own, and there makes the bridge.
pub fn enter() -> Result<()> {
    if std::env::var_os(IS_INSIDE).is_none() {
        // There is no way out from inside.
        xtask::kafka_classpath()?;
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--net"]).arg(std::env::current_exe()?);
        let error = again.args(std::env::args_os().skip(1)).env(IS_INSIDE, "yes").exec();
        return Err(error).context("--cluster needs Linux, with util-linux and iproute2");
    }
    let bridge = ["link add hub type bridge", &format!("addr add {HUB}/24 dev hub")];
    let lines = bridge.into_iter().chain(["link set hub up", "link set lo up"]);
    lines.into_iter().try_for_each(|line| ip(Command::new("ip"), line))
}

fn ip(mut command: Command, line: &str) -> Result<()> {
    xtask::run(command.args(line.split(' '))).with_context(|| format!("ip {line}"))
}

pub struct Machine {
    pub address: String,
    /// Keeps the namespace until its input closes.
    holder: Child,
}

impl Machine {
    pub fn new(number: usize) -> Result<Self> {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo; read -r _"]);
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        holder.stdout.take().context("no pipe")?.read_exact(&mut [0])?;
        let (port, pid) = (format!("port{number}"), holder.id());
        let machine = Self { address: format!("10.77.0.{}", 10 + number), holder };
        ip(Command::new("ip"), &format!("link add {port} type veth peer name eth0 netns {pid}"))?;
        ip(Command::new("ip"), &format!("link set {port} master hub up"))?;
        let address = format!("addr add {}/24 dev eth0", machine.address);
        for line in [&address, "link set eth0 up", "link set lo up"] {
            ip(machine.command("ip"), line)?;
        }
        Ok(machine)
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.holder.id())).arg(program);
        command
    }

    /// Drops, without a word, all that it sends to an address.
    pub fn cut_from(&self, address: &str) -> Result<()> {
        ip(self.command("ip"), &format!("route add blackhole {address}"))
    }

    pub fn mend(&self) -> Result<()> {
        ip(self.command("ip"), "route flush type blackhole")
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.holder.wait().ok();
    }
}
