//! The views that a rule gives to the values of a request.

use std::collections::HashMap;
use std::ptr;

use sayso_protocol::detail::View;
use serde_json::Value;

use crate::pipeline::facts::sources::Sources;
use crate::pipeline::facts::{amount, fields};
use crate::rules::condition::scalar;
use crate::rules::money::MinorUnits;
use crate::rules::route::Showing;
use crate::rules::template::Piece;

/// By the address of each value.
#[derive(Default)]
pub struct Views(HashMap<usize, View>);

impl Views {
    /// A value that its view cannot show is left as it is.
    pub fn of(sources: &Sources<'_>, minor_units: &MinorUnits) -> Self {
        let mut views = Self::default();
        // A bare 15000 under "Pay 150.00 USD" would look like another amount.
        let price =
            sources.route.amount.iter().filter(|it| it.minor_units.is_some()).find_map(|it| {
                let [Piece::Value(selector)] = it.price.0.as_slice() else { return None };
                Some((
                    selector.clone(),
                    Showing::Money { currency: it.currency.clone(), is_minor: true },
                ))
            });
        for (selector, showing) in price.iter().chain(&sources.route.show) {
            let values = sources.found(selector, None);
            let olds = match showing {
                Showing::Diff { against, .. } if !fields::is_hidden(against, sources) => {
                    sources.found(against, None)
                }
                _ => Vec::new(),
            };
            for (at, value) in values.iter().enumerate() {
                let view = match showing {
                    Showing::Plainly(view) => Some(view.clone()),
                    Showing::Diff { base64, .. } => {
                        // Of two lists, an item is compared only with the one in its own place.
                        let old = olds
                            .get(at)
                            .filter(|_| olds.len() == values.len())
                            .and_then(|it| it.as_str());
                        Some(View::Diff { old: old.map(str::to_owned), base64: *base64 })
                    }
                    Showing::Money { currency, is_minor } => scalar(value)
                        .zip(sources.render(currency, None).ok())
                        .and_then(|(digits, currency)| {
                            let money = amount::money(
                                (&digits, &currency),
                                is_minor.then_some(minor_units),
                                false,
                            );
                            Some(View::Money { amount: money.ok()?.to_string() })
                        }),
                };
                views.0.extend(view.map(|it| (ptr::from_ref(*value).addr(), it)));
            }
        }
        views
    }

    pub fn get(&self, value: &Value) -> Option<View> {
        self.0.get(&ptr::from_ref(value).addr()).cloned()
    }

    pub fn has(&self, value: &Value) -> bool {
        self.0.contains_key(&ptr::from_ref(value).addr())
    }
}
