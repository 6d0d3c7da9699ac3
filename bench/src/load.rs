//! A closed loop: each connection sends its next request when it has the answer to the last.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::wire::{Connection, Message};

pub const CONNECTIONS: usize = 64;

/// A server that takes longer has failed, and the benchmark ends.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// Makes an operation's second request from its number and the first answer.
type FollowUp = Box<dyn Fn(usize, &Value) -> Option<Vec<u8>>>;

pub struct Load {
    port: u16,
    requests: Vec<Vec<u8>>,
    repeats: bool,
    follow_up: Option<FollowUp>,
    /// What the body of a correct answer holds. Its status is 200.
    expected: &'static str,
}

#[derive(Default)]
pub struct Tally {
    pub correct: usize,
    pub wrong: usize,
    pub last_wrong: String,
    pub took: Duration,
}

impl Tally {
    pub fn rate(&self) -> f64 {
        self.correct as f64 / self.took.as_secs_f64()
    }
}

impl Load {
    pub fn rotating(port: u16, requests: Vec<Vec<u8>>, expected: &'static str) -> Self {
        Self { port, requests, repeats: true, follow_up: None, expected }
    }

    /// A run ends early when these are used up.
    pub fn once_each(port: u16, requests: Vec<Vec<u8>>, expected: &'static str) -> Self {
        Self { repeats: false, ..Self::rotating(port, requests, expected) }
    }

    pub fn followed_by(self, next: impl Fn(usize, &Value) -> Option<Vec<u8>> + 'static) -> Self {
        Self { follow_up: Some(Box::new(next)), ..self }
    }

    pub async fn run(&self, time: Duration) -> Result<Tally> {
        self.drive(time, usize::MAX, |_| ()).await
    }

    /// For preparing a run: `count` operations, all of which must succeed.
    pub async fn perform(&self, count: usize, on_answer: impl FnMut(&str)) -> Result<()> {
        let tally = self.drive(Duration::from_hours(1), count, on_answer).await?;
        ensure!(tally.correct == count, "{} wrong answers: {}", tally.wrong, tally.last_wrong);
        Ok(())
    }

    /// The bodies of `count` answers.
    pub async fn collect(&self, count: usize) -> Result<Vec<Value>> {
        let mut bodies = Vec::new();
        self.perform(count, |body| bodies.push(serde_json::from_str(body))).await?;
        Ok(bodies.into_iter().collect::<Result<_, _>>()?)
    }

    async fn drive(&self, time: Duration, most: usize, keep: impl FnMut(&str)) -> Result<Tally> {
        let most = if self.repeats { most } else { most.min(self.requests.len()) };
        let opened = try_join_all((0..CONNECTIONS).map(|_| Connection::open(self.port))).await?;
        let (tally, keep) = (RefCell::new(Tally::default()), RefCell::new(keep));
        let (begun, started) = (Cell::new(0), Instant::now());
        let work = async |mut connection: Connection| {
            while begun.get() < most && started.elapsed() < time {
                let number = begun.replace(begun.get() + 1);
                let answer = self.operate(&mut connection, number).await?;
                let mut tally = tally.borrow_mut();
                if answer.has_status("200") && answer.body.contains(self.expected) {
                    tally.correct += 1;
                    keep.borrow_mut()(answer.body);
                } else {
                    tally.wrong += 1;
                    tally.last_wrong = format!("{} {}", answer.first_line.trim(), answer.body);
                }
            }
            anyhow::Ok(())
        };
        let all = try_join_all(opened.into_iter().map(work));
        tokio::time::timeout(time + ANSWER_TIMEOUT, all).await??;
        Ok(Tally { took: started.elapsed(), ..tally.take() })
    }

    async fn operate<'a>(&self, on: &'a mut Connection, number: usize) -> Result<Message<'a>> {
        let first = self.requests.get(number % self.requests.len()).map_or(&[][..], Vec::as_slice);
        let Some(follow_up) = &self.follow_up else { return on.exchange(first).await };
        let opening = serde_json::from_str(on.exchange(first).await?.body).unwrap_or_default();
        match follow_up(number, &opening) {
            Some(second) => on.exchange(&second).await,
            None => Ok(Message { first_line: "", body: "the first request was refused" }),
        }
    }
}
