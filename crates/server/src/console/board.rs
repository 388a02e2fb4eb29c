//! Panels that are read together, from one commit, for all the pages that show them.
//!
//! Each board has a thread, which looks for changes a few times a second and ends when its last
//! viewer has left. A board whose tables are large looks less often: see [`REST`].

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use freshet_engine::runtime::{Sight, Watch};
use freshet_sql::ast::{Query, Statement};
use freshet_sql::{Code, Dashboard, RelationEntry};
use tokio::sync::watch;

use super::replies::{self, Grid};
use crate::listen::STACK_BYTES;
use crate::{Client, Error, lock};

/// Of one panel.
pub const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;

/// The least time between two looks.
pub const FRAME: Duration = Duration::from_millis(200);
/// A board rests this many times as long as it has read, and so takes a twentieth of a core at most.
/// Those that would rest for more than a frame share that twentieth.
const REST: u32 = 19;
/// How long a panel that has failed waits before it starts anew.
const RETRY: Duration = Duration::from_secs(2);

/// Each panel's result, as JSON.
type Frame = Vec<Arc<str>>;

#[derive(Default)]
pub struct Boards {
    shared: Mutex<HashMap<Vec<String>, Weak<watch::Receiver<Frame>>>>,
    running: Arc<AtomicU32>,
    /// Those that are resting after a long read.
    heavy: Arc<AtomicU32>,
}

pub struct Viewer {
    frames: watch::Receiver<Frame>,
    /// Lets others join the board.
    shared: Arc<watch::Receiver<Frame>>,
    seen: Frame,
}

impl Viewer {
    fn new(shared: Arc<watch::Receiver<Frame>>) -> Self {
        Self { frames: watch::Receiver::clone(&shared), shared, seen: Vec::new() }
    }

    /// The latest frame, with `null` for each panel that is as this viewer last saw it.
    pub async fn next(&mut self) -> Option<Frame> {
        self.frames.changed().await.ok()?;
        let frame = self.frames.borrow_and_update().clone();
        let seen = std::mem::replace(&mut self.seen, frame.clone());
        let changed =
            |(index, new)| if seen.get(index) == Some(&new) { "null".into() } else { new };
        Some(frame.into_iter().enumerate().map(changed).collect())
    }
}

impl Boards {
    /// Joins the board that shows these queries, or starts one.
    pub fn share(&self, client: Client, mut texts: Vec<String>) -> Viewer {
        texts.truncate(Dashboard::MOST_PANELS);
        let queries = texts.iter().map(|text| parse(&client, text)).collect();
        let mut shared = lock(&self.shared);
        let is_running = |board: &Arc<watch::Receiver<_>>| board.has_changed().is_ok();
        if let Some(board) = shared.get(&texts).and_then(Weak::upgrade).filter(is_running) {
            return Viewer::new(board);
        }
        let viewer = self.start(client, queries);
        shared.retain(|_, board| board.strong_count() > 0);
        shared.insert(texts, Arc::downgrade(&viewer.shared));
        viewer
    }

    pub fn start(&self, client: Client, queries: Vec<Result<Query, Error>>) -> Viewer {
        let (sender, frames) = watch::channel(Frame::new());
        let (count, most) = (queries.len(), client.server.config.limits.push_queries);
        let (place, refusals) = (Place::take(&self.running), sender.clone());
        let heavy = Arc::clone(&self.heavy);
        let started = if place.count() as usize <= most {
            let thread = thread::Builder::new().name("board".into()).stack_size(STACK_BYTES);
            let started = thread.spawn(move || {
                let _place = place;
                show(&client, &queries, &sender, &heavy);
            });
            started.map_err(|why| freshet_engine::Error::Failed(why.to_string()).into())
        } else {
            Err(Error::TooManyPushQueries(most))
        };
        if let Err(error) = started {
            refusals.send_replace(vec![failure(&error); count]);
        }
        Viewer::new(Arc::new(frames))
    }
}

/// Counts a board until it is dropped.
struct Place(Arc<AtomicU32>);

impl Place {
    fn take(count: &Arc<AtomicU32>) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(Arc::clone(count))
    }

    fn count(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn parse(client: &Client, text: &str) -> Result<Query, Error> {
    match client.session.parse(text.into())? {
        Statement::Query(query) => Ok(*query),
        _ => {
            let error = freshet_sql::Error::new(Code::InvalidStatement, "a panel shows a SELECT");
            Err(freshet_engine::Error::from(error).into())
        }
    }
}

enum Panel {
    /// With the relations that its query was planned for.
    Live(Box<Watch>, Vec<RelationEntry>),
    Due(Instant),
}

fn show(
    client: &Client,
    queries: &[Result<Query, Error>],
    frames: &watch::Sender<Frame>,
    heavy: &Arc<AtomicU32>,
) {
    let engine = &client.server.engine;
    let mut panels: Vec<_> = queries.iter().map(|_| Panel::Due(Instant::now())).collect();
    let mut frame: Frame = vec!["null".into(); queries.len()];
    while !frames.is_closed() {
        for ((panel, query), shown) in panels.iter_mut().zip(queries).zip(&mut frame) {
            let is_current =
                |old: &RelationEntry| engine.catalog().get(old.relation.id) == Some(old);
            match panel {
                Panel::Live(_, sources) if sources.iter().all(is_current) => {}
                Panel::Due(at) if *at > Instant::now() => {}
                _ => *panel = open(client, query).unwrap_or_else(|error| fail(&error, shown)),
            }
        }

        let began = Instant::now();
        let live = panels.iter_mut().enumerate().filter_map(|(index, panel)| match panel {
            Panel::Live(watch, _) => Some((index, &mut **watch)),
            Panel::Due(_) => None,
        });
        let (indices, mut watches): (Vec<_>, Vec<_>) = live.unzip();
        for (index, sight) in indices.into_iter().zip(engine.runtime().look(&mut watches)) {
            match sight.map_err(Into::into).and_then(|sight| sight.map(render).transpose()) {
                Ok(Some(json)) => frame[index] = json.into(),
                Ok(None) => {}
                Err(error) => panels[index] = fail(&error.into(), &mut frame[index]),
            }
        }
        let rest = began.elapsed() * REST;
        if *frames.borrow() != frame {
            frames.send_replace(frame.clone());
        }

        let place = (rest > FRAME).then(|| Place::take(heavy));
        let rested = Instant::now() + place.as_ref().map_or(FRAME, |place| rest * place.count());
        while !frames.is_closed() && Instant::now() < rested {
            thread::sleep(FRAME.min(rested - Instant::now()));
        }
    }
}

fn open(client: &Client, query: &Result<Query, Error>) -> Result<Panel, Error> {
    let engine = &client.server.engine;
    let catalog = engine.catalog().clone();
    let select = client.session.bind_panel(query.as_ref().map_err(Error::clone)?)?;
    let sources = select.plan.relations().into_iter().filter_map(|id| catalog.get(id).cloned());
    let watch = engine.runtime().watch(&select, MOST_ROWS as u64);
    Ok(Panel::Live(Box::new(watch.map_err(freshet_engine::Error::from)?), sources.collect()))
}

fn render(Sight { mut rows, total, fault }: Sight) -> freshet_engine::Result<String> {
    let mut grid = Grid::new(rows.fields(), MOST_ROWS, MOST_BYTES);
    while let Some(batch) = rows.next_batch()? {
        batch.iter().for_each(|row| grid.push(row.datums()));
    }
    Ok(grid.finish(Some(total), fault.as_deref()))
}

fn fail(error: &Error, shown: &mut Arc<str>) -> Panel {
    *shown = failure(error);
    Panel::Due(Instant::now() + RETRY)
}

fn failure(error: &Error) -> Arc<str> {
    replies::failure(error, "").to_string().into()
}
