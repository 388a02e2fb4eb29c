//! Counts each user's clicks, and answers `GET /<user>` with the count.

use std::error::Error;

use freshet::{Config, Topology, View};
use serde::{Deserialize, Serialize};
use tiny_http::{Request, Response, Server};

#[derive(Serialize, Deserialize)]
pub struct Click {
    pub user: String,
}

pub fn topology() -> Topology {
    let topology = Topology::new();
    let clicks = topology.stream::<(), Click>("clicks");
    clicks.group_by(|(), click| click.user.clone()).count().name("counts");
    topology
}

pub fn answer(request: Request, counts: &View<String, i64>) -> Result<(), Box<dyn Error>> {
    let count = counts.get(&request.url().trim_start_matches('/').to_owned())?;
    Ok(request.respond(Response::from_string(count.unwrap_or(0).to_string()))?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let app = topology().start(Config::new("serve-counts").kafka("localhost:9092"))?;
    let counts = app.view("counts")?;
    let server = Server::http("127.0.0.1:8080").map_err(|error| error.to_string())?;
    server.incoming_requests().try_for_each(|request| answer(request, &counts))
}
