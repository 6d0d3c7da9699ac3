//! The set of types that a server or resource knows.

use serde_json::Value;

use crate::error::excerpt;
use crate::read::{self, WHOLE};
use crate::{Conflict, Guardrail, Instance, Invalid, SchemaType};

/// Known schema types, and the way to turn JSON into their instances.
///
/// Read untrusted JSON with [`sayso_protocol::json::parse`], which neither rounds a number nor
/// drops a repeated key.
#[derive(Clone, Debug)]
pub struct Types(Vec<SchemaType>);

impl Types {
    /// `transaction_authority` and `api_calls`.
    #[expect(clippy::expect_used, reason = "the files are embedded, and every test reads them")]
    pub fn builtin() -> Self {
        let files = [
            include_str!("../types/transaction_authority.toml"),
            include_str!("../types/api_calls.toml"),
        ];
        Self(files.map(|file| SchemaType::parse(file).expect("the built-in type is valid")).into())
    }

    /// Adds a type, unless its id or its schema is known already. Plain types may look alike,
    /// because their meaning is not in their files.
    pub fn add(&mut self, new: SchemaType) -> Result<(), Conflict> {
        if self.get(new.id()).is_some() {
            return Err(Conflict::RepeatedId(new.id().to_owned()));
        }
        let twin = self.iter().find(|known| known.fingerprint() == new.fingerprint());
        if let Some(twin) = twin.filter(|_| !new.is_plain()) {
            return Err(Conflict::SameSchema(new.id().to_owned(), twin.id().to_owned()));
        }
        self.0.push(new);
        Ok(())
    }

    /// The type with exactly this id.
    pub fn get(&self, id: &str) -> Option<&SchemaType> {
        self.iter().find(|known| known.id() == id)
    }

    /// Every type, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &SchemaType> {
        self.0.iter()
    }

    /// Validates one element of `authorization_details`.
    pub fn instance(&self, value: &Value) -> Result<Instance, Invalid> {
        Instance::read(self.type_of(value)?, value.clone())
    }

    /// Validates a task or a narrowed copy, after filling in the common and string fields that it
    /// omits from `parent`. The result is [`within`](Instance::within) `parent`.
    pub fn derived(&self, value: &Value, parent: &Instance) -> Result<Instance, Invalid> {
        let schema = self.type_of(value)?;
        parent.schema_type().require(schema.id())?;
        let child = Instance::read(schema, parent.bequeath(value.clone()))?;
        child.within(parent).map(|()| child)
    }

    /// Validates a guardrail, which has only `type` and a `boundary` that is not empty.
    pub fn guardrail(&self, value: &Value) -> Result<Guardrail, Invalid> {
        Guardrail::read(self.type_of(value)?, value)
    }

    fn type_of(&self, value: &Value) -> Result<&SchemaType, Invalid> {
        let object = value.as_object().ok_or_else(|| Invalid::new(WHOLE, "must hold objects"))?;
        let id = object.get("type").ok_or_else(|| Invalid::new("type", "is required"))?;
        let id = read::string(id, "type")?;
        let unknown = || format!("must be a type that is known here, and `{}` is not", excerpt(id));
        self.get(id).ok_or_else(|| Invalid::new("type", unknown()))
    }
}
