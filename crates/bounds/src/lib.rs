//! Bounded work: schema types as data files, and all that derives from them.
//!
//! A [`SchemaType`] says which bounds can be asked for. An [`Instance`] holds the bounds of one
//! work, a [`Guardrail`] bounds instances, and a [`Behaviour`] is one thing that an agent tries.
//! This crate does no I/O and never reads the clock; callers pass the time in.
//!
//! ```
//! use sayso_bounds::{Behaviour, Fact, Types};
//!
//! let work = Types::builtin().instance(&serde_json::json!({
//!     "type": "transaction_authority",
//!     "domain": "ecommerce",
//!     "boundary": {"total_amount_limit": {"value": 1000, "currency": "USD"}},
//! }))?;
//! let purchase = Behaviour::new("transaction_authority", "purchase")
//!     .fact("amount", Fact::Money("899 USD".parse()?));
//!
//! let charges = work.evaluate(&purchase, "2027-01-04T12:00:00Z".parse()?)?;
//! let charge = &charges[0];
//! assert_eq!(charge.render(charge.limit - charge.amount), "101.00 USD");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A task's bounds must lie within its work's, and an error names the field that does not:
//!
//! ```
//! let up_to = |dollars: u32| {
//!     sayso_bounds::Types::builtin().instance(&serde_json::json!({
//!         "type": "transaction_authority",
//!         "domain": "ecommerce",
//!         "boundary": {"total_amount_limit": {"value": dollars, "currency": "USD"}},
//!     }))
//! };
//! let work = up_to(1000)?;
//! assert!(up_to(200)?.within(&work).is_ok());
//! assert_eq!(up_to(1001)?.within(&work).unwrap_err().path(), "boundary.total_amount_limit");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Money`] is exact, and never mixes currencies:
//!
//! ```
//! use sayso_bounds::Money;
//!
//! let price: Money = "0.10 USD".parse()?;
//! assert_eq!(price.checked_mul(3), Some("0.30 USD".parse()?));
//! assert_eq!(price.checked_add(&"1 EUR".parse()?), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod behaviour;
mod boundary;
mod charge;
mod constraint;
mod describe;
mod error;
mod guardrail;
mod instance;
mod money;
mod plan;
mod profile;
mod read;
mod schema;
mod sum;
mod types;

pub use behaviour::FactKind;
pub use behaviour::{Behaviour, Fact};
pub use charge::Charge;
pub use describe::{Description, Row};
pub use error::{Conflict, Invalid, InvalidValue, TypeError, Violation};
pub use guardrail::Guardrail;
pub use instance::Instance;
pub use money::Money;
pub use plan::words::PlanLine;
#[doc(hidden)]
pub use plan::{
    Call, MAX_PLAN_MINUTES, MAX_TIMES, Misfit, argument_name, arguments_by_name, is_under,
};
pub use profile::Profile;
pub use rust_decimal::Decimal;
pub use schema::SchemaType;
pub use sum::Sum;
pub use types::Types;

/// The largest instance or guardrail as compact JSON, without the fields that the server assigns.
const MAX_INSTANCE_BYTES: usize = 16 * 1024;

/// The most items in one list.
const MAX_LIST_ITEMS: usize = 100;

/// The most characters in one string.
const MAX_STRING_CHARS: usize = 512;

/// The largest amount of money, and the largest count.
const MAX_AMOUNT: u64 = 1_000_000_000_000;

/// The most decimal places in an amount of money.
const MAX_DECIMAL_PLACES: u32 = 6;
