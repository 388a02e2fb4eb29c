//! An invented shop's records, written to its topics as any producer would write them.

use freshet_connectors::log::{self, Log, Record, TopicHandle, Writer};
use serde_json::json;

pub const TICK_MILLIS: i64 = 100;
const USERS: i32 = 500;
/// One order in this many is late, and as many are malformed.
const FLAW_ODDS: u32 = 400;
const LATE_MILLIS: i64 = 60_000;

const NAMES: &[&str] = &["Ada", "Bo", "Chen", "Dara", "Emil", "Farah", "Gus", "Hana", "Ivo", "Jun"];
const REGIONS: &[&str] =
    &["Europe", "North America", "East Asia", "South Asia", "South America", "Africa", "Oceania"];
const PRODUCTS: &[(&str, f64)] = &[
    ("Coffee beans", 14.5),
    ("Filter papers", 4.2),
    ("Mug", 11.0),
    ("Green tea", 8.9),
    ("Kettle", 42.0),
    ("Teapot", 27.5),
    ("Grinder", 64.0),
    ("Scales", 31.0),
];
/// Each with its clicks for one order.
const PAGES: &[(&str, f64)] = &[("home", 6.0), ("product", 3.6), ("checkout", 1.4)];

pub struct Traffic {
    writer: Box<dyn Writer + Send>,
    orders: TopicHandle,
    clicks: TopicHandle,
    random: fastrand::Rng,
    orders_per_tick: f64,
    last_order: u64,
}

impl Traffic {
    /// Writes the users, as of `time`.
    pub fn open(log: &dyn Log, orders_per_second: u32, time: i64) -> log::Result<Self> {
        let mut writer = log.writer("demo")?;
        let (users, orders) = (writer.topic("users")?, writer.topic("orders")?);
        let mut traffic = Self {
            clicks: writer.topic("clicks")?,
            writer,
            orders,
            random: fastrand::Rng::new(),
            orders_per_tick: f64::from(orders_per_second) * TICK_MILLIS as f64 / 1000.0,
            last_order: 0,
        };
        for id in 0..USERS {
            let (name, initial) = (NAMES[id as usize % NAMES.len()], traffic.random.uppercase());
            let name = format!("{name} {initial}.");
            let user = json!({"name": name, "region": traffic.favour(REGIONS)});
            traffic.send(users, Some(&id.to_be_bytes()), &user.to_string(), time)?;
        }
        Ok(traffic)
    }

    /// Writes what happens in the tick at `time`.
    pub fn tick(&mut self, time: i64) -> log::Result<()> {
        let wave = |seconds: f64| (time as f64 / 1000.0 / seconds * std::f64::consts::TAU).sin();
        let busy = self.orders_per_tick * (1.0 + 0.35 * wave(83.0) + 0.15 * wave(29.0));
        for _ in 0..self.about(busy) {
            self.order(time)?;
        }
        for (page, clicks) in PAGES {
            for _ in 0..self.about(busy * clicks) {
                let click = json!({"user_id": self.random.i32(0..USERS), "page": page});
                self.send(self.clicks, None, &click.to_string(), time)?;
            }
        }
        Ok(())
    }

    pub fn commit(&mut self) -> log::Result<()> {
        self.writer.commit()
    }

    fn order(&mut self, mut time: i64) -> log::Result<()> {
        self.last_order += 1;
        let (product, price) = self.favour(PRODUCTS);
        let mut order = json!({
            "id": self.last_order, "user_id": self.random.i32(0..USERS), "product": product,
            "quantity": self.favour(&[1, 2, 3]), "price": price,
        })
        .to_string();
        match self.random.u32(0..FLAW_ODDS) {
            0 => time -= LATE_MILLIS,
            1 => order.truncate(order.len() / 2),
            _ => {}
        }
        self.send(self.orders, None, &order, time)
    }

    /// Earlier choices are likelier.
    fn favour<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len()).min(self.random.usize(..choices.len()))]
    }

    /// A whole number whose mean is `mean`.
    fn about(&mut self, mean: f64) -> u64 {
        (mean * (0.5 + self.random.f64()) + self.random.f64()) as u64
    }

    fn send(
        &mut self,
        topic: TopicHandle,
        key: Option<&[u8]>,
        value: &str,
        timestamp: i64,
    ) -> log::Result<()> {
        let record =
            Record { key, value: Some(value.as_bytes()), timestamp, offset: 0, headers: &[] };
        self.writer.send(topic, 0, &record)
    }
}
