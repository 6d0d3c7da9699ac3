//! What an API does with its ledger outside a request.

use super::Guard;
use crate::decide::refusal::Refusal;
use crate::ledger::listing::{self, ChargeFilter, ChargeRecord};
use crate::ledger::{Billing, Outcome, Refund, settle};

impl Guard {
    /// A page of this API's charges, oldest first. Set `after` for the next, until one is empty.
    pub async fn charges(&self, filter: &ChargeFilter) -> Result<Vec<ChargeRecord>, Refusal> {
        let filter = ChargeFilter {
            resource: Some(self.enforcer.settings.resource.clone()),
            ..filter.clone()
        };
        listing::list_charges(&self.enforcer.db, &filter).await.map_err(Refusal::unavailable)
    }

    /// Settles a charge whose outcome is unknown. False if `id` names no such charge.
    pub async fn settle(
        &self,
        id: &str,
        outcome: Outcome,
        billing: &Billing,
    ) -> Result<bool, Refusal> {
        let db = &self.enforcer.db;
        let settled = settle::settle(db, id, (outcome, billing), db.clock().now()).await;
        Ok(settled.map_err(Refusal::unavailable)?.is_some())
    }

    /// For a refund that no agent asked for. False if it gave nothing back.
    pub async fn refund(&self, refund: &Refund) -> Result<bool, Refusal> {
        let (db, resource) = (&self.enforcer.db, &self.enforcer.settings.resource);
        match settle::referenced(db, resource, &refund.of, None)
            .await
            .map_err(Refusal::unavailable)?
        {
            Some(id) => settle::refund(db, &id, refund).await.map_err(Refusal::unavailable),
            None => Ok(false),
        }
    }
}
