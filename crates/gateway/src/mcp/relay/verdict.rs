//! From a call to a rule for the guard.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::Request;
use percent_encoding::utf8_percent_encode;
use sayso_guard::{Caller, Refusal};
use sayso_net::FetchError;
use serde_json::{Value, json};

use super::Relay;
use crate::Api;
use crate::facts::{self, Informant, NotFound};
use crate::mcp::wire::Fault;
use crate::mcp::{Kind, lock};
use crate::request::Inspected;
use crate::route::Inspection;

impl Relay {
    /// What makes two calls the same: not the id, the session, the revision or the spelling.
    pub fn identity(&self) -> (String, &str) {
        let name = utf8_percent_encode(self.message.name().unwrap_or_default(), facts::RESERVED);
        let arguments = self.message.arguments.as_ref().map_or("{}", |raw| raw.get());
        (format!("/{}/{name}", self.message.method), arguments)
    }

    /// The call as the guard sees it, and the values in it and in any `input` that followed.
    pub fn inspect(
        &self,
        kind: Kind,
        input: Option<Value>,
    ) -> Result<(Request<Bytes>, Inspected), Fault> {
        let arguments = match kind {
            Kind::Resource => json!({"uri": self.message.name()}),
            _ => self.message.params.get("arguments").cloned().unwrap_or_else(|| json!({})),
        };
        let inspected =
            Inspected::arguments(arguments).map_err(|it| Fault::params(it.description()))?;
        let (target, body) = self.identity();
        let request = Request::post(target).body(Bytes::from(body.to_owned()));
        Ok((request.map_err(Fault::params)?, Inspected { input, ..inspected }))
    }

    /// Also notes what it rests on, in case the call is continued.
    pub async fn verdict(
        &self,
        inspection: &Inspection,
        (request, inspected): &(Request<Bytes>, Inspected),
    ) -> Result<sayso_guard::Rule, Refusal> {
        let verdict = facts::verdict(inspection, inspected, self).await?.rule;
        let terms = self.endpoint.guard.terms(&self.caller, request, &verdict).await?;
        *lock(&self.terms) = terms;
        Ok(verdict)
    }
}

impl Informant for Relay {
    fn api(&self) -> &Api {
        &self.peer.server.api
    }

    fn caller(&self) -> &Caller {
        &self.caller
    }

    async fn look_up(&self, params: &str) -> Result<Result<Value, NotFound>, FetchError> {
        self.peer.look_up(params, || self.has_lost_session.store(true, Ordering::Relaxed)).await
    }
}
