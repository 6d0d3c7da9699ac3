//! The work that hangs on a connection, for an agent whose token holds none.

use std::sync::PoisonError;

use super::Caller;
use crate::{Core, Refusal};

impl Core {
    pub(crate) fn could_have_default_work(&self, caller: &Caller) -> bool {
        let claims = caller.claims();
        self.settings.default_work.is_some()
            && claims.chains.is_empty()
            && claims.step.is_none()
            && claims.person().is_some()
    }

    /// The caller with the default work's instance, if the person has given one that is active.
    ///
    /// The server gives a token for it, which the agent never sees. It is kept until it ends, and a
    /// renewal ends it.
    pub(crate) async fn with_default_work(&self, caller: &Caller) -> Result<Caller, Refusal> {
        if !self.could_have_default_work(caller) {
            return Ok(caller.clone());
        }
        let slot = || caller.0.default_work.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot().clone();
        if let Some(kept) = kept
            && self.require_live(&kept).await.is_ok()
        {
            return Ok(kept);
        }
        let token = self.issuer.default_work(caller.token()).await.map_err(Refusal::unavailable)?;
        let Some(token) = token else { return Ok(caller.clone()) };
        let bounded = self.verify(&token).await?;
        *slot() = Some(bounded.clone());
        Ok(bounded)
    }
}
