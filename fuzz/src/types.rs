//! An input is a schema type's file, a profile, an instance, and a behaviour.

use std::sync::LazyLock;

use sayso_bounds::{Behaviour, Instance, Profile, SchemaType, Types};
use sayso_protocol::json;

use crate::laws::{behaviour, check_instance, check_subset, covering};
use crate::text::{assert_quotable, parts};

static BUILTIN: LazyLock<Types> = LazyLock::new(Types::builtin);

pub fn check(input: &str) {
    let [file, profile, instance, facts] = parts(input);
    let mut types = BUILTIN.clone();
    match SchemaType::parse(file) {
        Ok(schema) => {
            check_type(&schema);
            if types.add(schema.clone()).is_ok() {
                check_own_profile(&types, &schema, &behaviour(&schema, facts));
            }
        }
        Err(error) => assert!((1..=file.split('\n').count()).contains(&error.line())),
    }

    let Ok(Ok(ceiling)) = json::parse(instance.as_bytes()).map(|it| types.instance(&it)) else {
        return;
    };
    let behaviour = behaviour(ceiling.schema_type(), facts);
    check_instance(&types, &ceiling, &behaviour);
    if let Ok(Ok(profile)) = json::parse(profile.as_bytes()).map(serde_json::from_value) {
        check_profile(&profile, &ceiling, &behaviour);
    }
}

fn check_type(schema: &SchemaType) {
    let published = schema.json_schema();
    assert_eq!(published["properties"]["type"]["const"], schema.id());
    for field in schema.boundary_fields() {
        assert!(published["properties"]["boundary"]["properties"][field].is_object());
    }
    for (fact, kind) in schema.facts() {
        assert_eq!(schema.fact_kind(fact), Some(kind), "a fact has one kind");
    }
}

/// The instance that a resource suggests meets the profile that it publishes.
fn check_own_profile(types: &Types, schema: &SchemaType, behaviour: &Behaviour) {
    let Some(narrowest) = covering(schema, behaviour) else { return };
    check_instance(types, &narrowest, behaviour);
    let required = Vec::from_iter(schema.boundary_fields().filter(|it| narrowest.has(it)));
    let mut profile = Profile::new(schema.id(), "https://auth.example".parse().expect("a URL"));
    profile.constraints = schema.profile_constraints(&required, behaviour);
    profile.check(&narrowest).expect("the suggestion meets the profile");
}

fn check_profile(profile: &Profile, ceiling: &Instance, behaviour: &Behaviour) {
    let written = serde_json::to_string(profile).expect("a profile is JSON");
    assert_eq!(&serde_json::from_str::<Profile>(&written).expect("its own output"), profile);
    match profile.instance(ceiling) {
        Ok(asked) => {
            check_subset(&asked, ceiling, behaviour);
            profile.check(&asked).expect("what is asked for meets the profile");
            assert_eq!(asked.work_id().or(asked.work_ref()).or(asked.evidence_ref()), None);
        }
        Err(invalid) => assert_quotable(&invalid.to_string()),
    }
}
