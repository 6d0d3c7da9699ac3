//! A caller's allowances. The server says when any has changed, so a purchase seldom needs to ask it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Memory;
use sayso_net::KeyedLimiter;
use sayso_protocol::allowance::Standing;

use super::Enforcer;
use crate::decide::refusal::Refusal;
use crate::ledger::allowances;

const REMEMBERED: usize = 10_000;
/// Far less than the time for which the server remembers a change.
const BELIEVED_FOR: Duration = Duration::from_secs(600);

pub struct Standings {
    /// Each with the count of changes before it was asked for, and the time until which it holds.
    known: Memory<(Arc<Standing>, u64, Timestamp)>,
    asking: KeyedLimiter<String>,
    /// What was reported before this may be missing from the ledger.
    started_at: Timestamp,
}

impl Standings {
    pub fn new(started_at: Timestamp) -> Self {
        Self { known: Memory::new(REMEMBERED), asking: KeyedLimiter::new(1), started_at }
    }
}

impl Enforcer {
    /// Also gives the present, as a time within the period of each allowance.
    pub(crate) async fn standing(
        &self,
        subject: &str,
        agents: &[String],
    ) -> Result<(Arc<Standing>, Timestamp), Refusal> {
        let key = format!("{subject} {}", agents.join(" "));
        let remembered = || {
            let ((standing, changes, until), now) = (self.standings.known.get(&key)?, self.now());
            let is_in_period = standing.allowances.iter().all(|it| it.window.start <= now);
            (now < until && is_in_period && self.tokens.endings.changes() == Some(changes))
                .then_some((standing, now))
        };
        if let Some(known) = remembered() {
            return Ok(known);
        }
        // Without the stream no answer can be shared, so nobody waits for another's.
        let _turn = match self.tokens.endings.changes() {
            Some(_) => self.standings.asking.queue(key.clone()).await.ok(),
            None => None,
        };
        if let Some(known) = remembered() {
            return Ok(known);
        }
        let changes = self.tokens.endings.changes();
        let (standing, now) =
            (Arc::new(Box::pin(self.fetch_standing(subject, agents)).await?), self.now());
        let windows = || standing.allowances.iter().map(|it| it.window);
        let until = windows().map(|it| it.end).fold(now + BELIEVED_FOR, Timestamp::min);
        if let Some(changes) = changes {
            self.standings.known.insert(
                key.into(),
                (Arc::clone(&standing), changes, until),
                until,
                now,
            );
        }
        // The server's clock says which period it is.
        let time = windows()
            .map(|it| it.start)
            .fold(now.min(until - Duration::from_millis(1)), Timestamp::max);
        Ok((standing, time))
    }

    async fn fetch_standing(&self, subject: &str, agents: &[String]) -> Result<Standing, Refusal> {
        // On one database, charges and their reports are lost together or not at all.
        let before = (!self.issuer.is_local()).then_some(self.standings.started_at);
        let mut standing =
            self.issuer.standing(subject, agents, before).await.map_err(Refusal::unavailable)?;
        for allowance in standing.allowances.iter_mut().filter(|it| it.reported > 0) {
            let own =
                allowances::add_up(&mut self.db.read(), allowance, &standing.principal, before)
                    .await;
            allowance.lost = (allowance.reported - own.map_err(Refusal::unavailable)?).max(0);
        }
        Ok(standing)
    }
}
