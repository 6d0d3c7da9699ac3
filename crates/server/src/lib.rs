//! Sayso's OAuth 2.1 authorization server, and the pages on which a person decides. Imports point
//! down: `http`, `flows`, `store`, `model`.
//!
//! This crate is internal. Its items can change in any release.

mod flows;
mod http;
mod model;
mod store;

pub use self::flows::admit::recheck::Recheck;
pub use self::flows::logins::LoginSettings;
pub use self::flows::server::{Keys, Settings, open_keys};
pub use self::http::{handler, public_handler};
pub use self::model::company::{CompanyAllow, CompanyAllowList, CompanySettings};
pub use self::model::policy::{Policy, rules::PolicyError};
pub use self::model::registration::SelfRegistration;
pub use self::model::service::{
    AccountKind, AccountSettings, Authentication, NameLookup, OAuthSettings, Revocation,
    Upstream as AccountUpstream, callback_url,
};
pub use self::model::settings::*;
pub use self::store::{SCHEMA, census, note_issuer, pin_meanings};

/// What an operator does, straight on the database.
pub mod admin {
    pub use crate::flows::accounts::operator::{borrow_token, list_accounts, unlink_account};
    pub use crate::flows::allowances::{
        list_allowances, members_of, remove_allowance, set_allowance, sub_of,
    };
    pub use crate::flows::charges::resume_work;
    pub use crate::flows::end::{end_restored, terminate};
    pub use crate::flows::evidence::EvidenceKeys;
    pub use crate::flows::guardrails::{add_guardrail, list_guardrails, remove_guardrail};
    pub use crate::flows::manage::{
        NewClient, add_client, record_change, remove_client, set_delegate,
    };
    pub use crate::flows::overview::{Overview, Spending, find_works, list_works};
    pub use crate::flows::review::{Sample, explain};
    pub use crate::flows::status::{Waiting, list_waiting};
    pub use crate::flows::tools::{note_tools, unreviewed_tools};
    pub use crate::flows::users::{
        Invitation, Inviter, Listed, add_invited, add_person, disable_person, enable_person,
        invite_person, list_users, rename_person, reset_person, set_password, set_profile,
    };
    pub use crate::model::account::{Account, AccountState};
    pub use crate::model::allowance::{StoredAllowance, cover};
    pub use crate::model::audit::{Entry, EntryKind, Event, Filter, Noun, Verb};
    pub use crate::model::client::{Client, Credential, Registration};
    pub use crate::model::guardrail::{Reach, StoredGuardrail};
    pub use crate::model::person::{Credentials, Person, Profile};
    pub use crate::model::policy::{Ruling, Verdict, schema::policy_schema};
    pub use crate::model::typed::money;
    pub use crate::model::{error::AdminError, party::Party};
    pub use crate::store::audit::{audited_client, search_audit};
    pub use crate::store::{clients::list_clients, people::list_people};
}

/// How people and programs hear of a request.
pub mod notify {
    pub use crate::flows::channels::email::{Mailer, Relay, Security};
    pub use crate::flows::channels::push::{Push, PushService, Vapid};
    pub use crate::flows::channels::webhook::{Format, Webhook, WebhookKey, WebhookLogin as Login};
    pub use crate::flows::channels::{Approver, Audience, Channel, Medium, Notifications};
    pub use crate::flows::trial::{Trial, try_channel};
}
