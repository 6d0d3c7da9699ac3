//! The fields that RFC 9396 defines for every type. Each acts as an allowlist.

use crate::Behaviour;
use crate::constraint::list::Holds;

pub(crate) const ACTIONS: &str = "actions";
pub(crate) const LOCATIONS: &str = "locations";

pub(crate) struct Common {
    pub(crate) name: &'static str,
    pub(crate) label: &'static str,
    pub(crate) holds: Holds,
    pub(crate) is_array: bool,
    /// Absent where a behaviour has a place of its own for the value.
    pub(crate) fact: Option<&'static str>,
    /// What a person is told if it is left out.
    pub(crate) open: Option<&'static str>,
}

const TEXTS: Common =
    Common { name: "", label: "", holds: Holds::Text, is_array: true, fact: None, open: None };

pub(crate) const COMMON: [Common; 5] = [
    Common {
        name: ACTIONS,
        label: "Actions",
        open: Some("It is not limited to particular actions."),
        ..TEXTS
    },
    Common {
        name: LOCATIONS,
        label: "Services",
        holds: Holds::Location,
        open: Some("It is not limited to particular services."),
        ..TEXTS
    },
    Common { name: "datatypes", label: "Kinds of data", fact: Some("datatype"), ..TEXTS },
    Common {
        name: "identifier",
        label: "Item",
        is_array: false,
        fact: Some("identifier"),
        ..TEXTS
    },
    Common { name: "privileges", label: "Privileges", fact: Some("privilege"), ..TEXTS },
];

impl Common {
    /// What the behaviour has for this field to allow.
    pub(crate) fn values_in(&self, behaviour: &Behaviour) -> Option<Vec<String>> {
        match self.fact {
            Some(fact) => behaviour.texts(fact).map(<[String]>::to_vec),
            None if self.name == ACTIONS => Some(vec![behaviour.action.clone()]),
            None => behaviour.location.as_ref().map(|location| vec![location.to_string()]),
        }
    }
}
