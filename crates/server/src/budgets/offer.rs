//! A resource's default work as a form, which a person can send back as it is or changed.

use std::sync::Arc;

use askama::Template;
use jiff::tz::TimeZone;
use sayso_bounds::{Description, Instance};
use sayso_protocol::{Identifier, Scope, secret};
use serde_json::{Map, Value, json};

use crate::boundary_form::BoundaryForm;
use crate::clients::{self, Client};
use crate::error::{Error, Result};
use crate::params::Params;
use crate::people::Person;
use crate::resources::Resource;
use crate::works::{self, Applicant, Subject};
use crate::{Server, guardrails};

#[derive(Template)]
#[template(path = "budget/offer.html")]
pub struct Offer {
    pub(super) client: Client,
    pub(super) resource: Arc<Resource>,
    pub(super) sub: String,
    /// As the resource publishes it.
    published: Value,
    suggestion: Description,
    fields: BoundaryForm,
    pub problem: Option<String>,
}

impl Offer {
    /// Suggests the boundary of `earlier` if that could still be approved, and else the resource's.
    /// `None` if the resource offers nothing that this agent could be given.
    pub(super) async fn find(
        server: &Server,
        client_id: &str,
        resource: &Identifier,
        person: &Person,
        earlier: Option<&Value>,
    ) -> Result<Option<Self>> {
        let client = clients::find(&mut server.db.read(), client_id).await?;
        let (Some(client), Some(resource)) = (client, server.resources.find(resource.as_str()))
        else {
            return Ok(None);
        };
        let metadata = resource.metadata().await.ok();
        let Some(published) = metadata.and_then(|it| it.default_work.clone()) else {
            return Ok(None);
        };
        let reviewer = Reviewer { server, client: &client, resource: &resource, sub: &person.sub };
        for source in earlier.into_iter().chain([&published]) {
            let instance = match reviewer.suggest(&published, source).await {
                Err(Error::Refused(..)) => continue,
                reviewed => reviewed?,
            };
            let zone = person.zone();
            return Ok(Some(Self {
                suggestion: works::describe_new(server, &instance, &zone),
                fields: form_showing(&instance, zone),
                sub: person.sub.clone(),
                problem: None,
                client,
                resource,
                published: published.clone(),
            }));
        }
        Ok(None)
    }

    /// Ties a submitted form to what its page showed beside the fields.
    fn terms(&self) -> String {
        secret::hash(self.published.to_string())
    }

    /// The instance that `form` describes, or `None` with the offer saying what is wrong.
    pub(super) async fn read(&mut self, server: &Server, form: &Params) -> Result<Option<Value>> {
        if form.get("terms") != Some(&self.terms()) {
            self.problem = Some("The service has changed its offer. Check it again.".to_owned());
            return Ok(None);
        }
        self.fields.submit(form);
        self.problem = Some("No budget was given. See the marked fields.".to_owned());
        // A blank is no limit at all, which is seldom what was meant.
        self.fields.require(boundary_of(&self.published).keys());
        let Some(boundary) = self.fields.read(&server.types, server.now()) else { return Ok(None) };
        let Self { client, resource, sub, .. } = &*self;
        let reviewer = Reviewer { server, client, resource, sub };
        let work = with_boundary(&self.published, boundary);
        let reviewed = async {
            let mut instance = server.types.instance(&work)?;
            let ceilings = reviewer.ceilings(&instance).await?;
            instance.fill_from(&ceilings)?;
            match ceilings.iter().find_map(|it| instance.within_guardrail(it).err()) {
                Some(excess) => Ok(Err(excess)),
                None => reviewer.review(&work).await.map(Ok),
            }
        };
        match reviewed.await {
            Ok(Ok(work)) => {
                self.problem = None;
                return Ok(Some(work));
            }
            Ok(Err(excess))
                if self.fields.blame(&excess, ", under a limit that applies to you") => {}
            Ok(Err(excess)) => self.refuse(&excess),
            Err(Error::Refused(_, why)) => self.refuse(&why),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    pub(super) fn refuse(&mut self, why: &impl ToString) {
        self.problem = Some(format!("No budget was given: {}.", why.to_string().replace('`', "")));
    }
}

struct Reviewer<'a> {
    server: &'a Server,
    client: &'a Client,
    resource: &'a Resource,
    sub: &'a str,
}

impl Reviewer<'_> {
    /// `published` with the boundary of `source`, and a guardrail's value wherever that exceeds one.
    async fn suggest(&self, published: &Value, source: &Value) -> Result<Instance> {
        let types = &self.server.types;
        let mut boundary = boundary_of(source);
        let instance = types.instance(&with_boundary(published, boundary.clone()))?;
        let alone = |name: &str, value: &Value| {
            types
                .guardrail(&json!({"type": instance.schema_type().id(), "boundary": {name: value}}))
        };
        for ceiling in self.ceilings(&instance).await? {
            for (name, outer) in boundary_of(&ceiling.to_json()) {
                if let Some(own) = boundary.get_mut(&name)
                    && alone(&name, own)?.within(&alone(&name, &outer)?).is_err()
                {
                    *own = outer;
                }
            }
        }
        Ok(types.instance(&self.review(&with_boundary(published, boundary)).await?)?)
    }

    async fn ceilings(&self, instance: &Instance) -> Result<Vec<sayso_bounds::Guardrail>> {
        let (server, client_id) = (self.server, &self.client.id);
        guardrails::over(server, &mut server.db.read(), instance, client_id, Some(self.sub)).await
    }

    async fn review(&self, work: &Value) -> Result<Value> {
        let Self { server, client, resource, sub } = *self;
        let (subject, scope) = (Subject::Person(sub), &Scope::minimal());
        let applicant = Applicant { client, subject, resource, scope };
        applicant.review_offer(server, &mut server.db.read(), work).await
    }
}

fn form_showing(instance: &Instance, zone: TimeZone) -> BoundaryForm {
    let boundary = boundary_of(&instance.to_json()).into();
    BoundaryForm::blank(instance.schema_type(), zone).showing(&boundary)
}

fn boundary_of(json: &Value) -> Map<String, Value> {
    json.get("boundary").and_then(Value::as_object).cloned().unwrap_or_default()
}

fn with_boundary(work: &Value, boundary: Map<String, Value>) -> Value {
    let mut work = work.as_object().cloned().unwrap_or_default();
    work.insert("boundary".to_owned(), boundary.into());
    work.into()
}
