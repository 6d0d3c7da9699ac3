//! Bounded work at the resource: judging each request, and keeping the totals.

mod amounts;
mod bounds;
mod budgets;
mod clock;
mod guidance;
mod idempotency;
mod outcomes;
mod prices;
mod recovery;
mod steps;
mod stream;
mod thresholds;
mod types;
mod unlisted;
