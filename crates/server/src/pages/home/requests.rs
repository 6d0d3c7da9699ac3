//! The pending approvals on a home page.

use sayso_db::Sql;
use sayso_protocol::descriptions::Risk;

use crate::Server;
use crate::approvals::{self, Bounds, Kind, Role};
use crate::error::Result;
use crate::people::{self, Person};

#[derive(Default)]
pub struct Requests {
    pub to_decide: Vec<Request>,
    /// The person's own, which somebody else decides.
    pub with_others: Vec<Request>,
}

pub struct Request {
    pub id: String,
    pub page: String,
    pub client_name: String,
    /// `None` for a proposed limit, which is for no one resource.
    pub place: Option<String>,
    pub summary: String,
    pub is_high_risk: bool,
    pub seconds_left: u64,
    /// Whose agent asks, if not this person's.
    pub acts_for: Option<String>,
    /// Who decides, if not this person.
    pub waits_for: Option<String>,
}

impl Requests {
    pub async fn of(server: &Server, sql: &mut Sql, person: &Person) -> Result<Self> {
        let mut requests = Self::default();
        for approval in approvals::pending_for(sql, &person.sub).await? {
            let Some(role) = approval.role_of(sql, &person.sub).await? else { continue };
            let Ok(bounds) = Bounds::of(server, &approval, &person.zone()) else { continue };
            let (list, waits_for) = match role {
                Role::Approver => (&mut requests.to_decide, None),
                Role::Principal => {
                    (&mut requests.with_others, Some(approval.assignee.name(sql).await?))
                }
            };
            let is_limit = matches!(approval.request.kind, Kind::Guardrail(_));
            list.push(Request {
                page: approval.page(),
                place: (!is_limit).then(|| approval.place()),
                summary: approval.summary(&bounds),
                is_high_risk: approval.risk() == Some(Risk::High),
                seconds_left: server.db.clock().until(approval.expires_at).as_secs(),
                acts_for: match approval.principal == person.sub {
                    true => None,
                    false => Some(people::get(sql, &approval.principal).await?.username),
                },
                waits_for,
                client_name: approval.request.client_name,
                id: approval.id,
            });
        }
        Ok(requests)
    }
}
