//! Bounded work at the resource: judging each request, and keeping the totals.

mod amounts;
mod bounds;
mod budgets;
mod guidance;
mod outcomes;
mod steps;
mod stream;
mod types;
