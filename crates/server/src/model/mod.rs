//! Types, paths and wording. Nothing here does I/O.

pub mod account;
pub mod activity;
pub mod allowance;
pub mod approval;
pub mod audit;
pub mod client;
pub mod company;
pub mod consent;
pub mod error;
pub mod grant;
pub mod guardrail;
pub mod instance;
pub mod notification;
pub mod params;
pub mod party;
pub mod paths;
pub mod person;
pub mod policy;
pub mod registration;
pub mod service;
pub mod session;
pub mod settings;
pub mod tool;
pub mod typed;
pub mod wording;
