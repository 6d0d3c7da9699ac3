//! Random types, instances and behaviours. Values come from small pools, so that they often meet.
//! Nothing here knows the subset relation: a related instance is just a mutated one.

use fastrand::Rng;
use sayso_bounds::{Behaviour, Fact, Instance, SchemaType, Types};
use serde_json::{Value, json};

use crate::samples::{at, money};

pub const ID: &str = "generated";

const OPERATORS: [(&str, &str); 14] = [
    ("allowlist", "text"),
    ("allowlist", "uri"),
    ("allowlist", "operation"),
    ("prefix", "path"),
    ("prefix", "uri"),
    ("ceiling", "money"),
    ("ceiling", "count"),
    ("total", "money"),
    ("total", "count"),
    ("rate", "money"),
    ("rate", "count"),
    ("window", "clock"),
    ("window", "times"),
    ("flag", "flag"),
];
const TEXTS: &[&str] = &["a", "b", "c"];
const URIS: &[&str] = &[
    "https://a.example",
    "https://A.example/",
    "https://a.example/x",
    "https://a.example/x/y",
    "https://a.example/xy",
];
const PATHS: &[&str] = &["/", "/x", "/x/", "/x/y", "/xy"];
const OPERATIONS: &[&str] = &["d.a", "d.b", "d.a.deep"];
const COMMON: [(&str, &[&str]); 4] =
    [("actions", TEXTS), ("locations", URIS), ("datatypes", TEXTS), ("privileges", TEXTS)];
const STRINGS: [&str; 4] = ["identifier", "project", "note", "work_id"];

pub struct World {
    rng: Rng,
    pub types: Types,
    pub operators: Vec<(&'static str, &'static str)>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let operators: Vec<_> =
            (0..rng.usize(1..=3)).map(|_| rng.choice(OPERATORS).unwrap()).collect();
        let mut file = format!(
            "id = '{ID}'\ntitle = 'T'\nfields.domain = {{ label = 'L', required = true }}\n\
             fields.project.label = 'L'\nfields.note = {{ label = 'L', informative = true }}\n"
        );
        for (index, (operator, holds)) in operators.iter().enumerate() {
            file +=
                &format!("[boundary.f{index}]\noperator = '{operator}'\nlabel = 'L'\nopen = 'O'\n");
            file += &match *holds {
                "clock" => String::new(),
                "times" | "flag" => format!("fact = 'f{index}'\n"),
                "count" => format!("fact = 'f{index}'\nholds = 'count'\nunit = ['x', 'xs']\n"),
                _ => format!("fact = 'f{index}'\nholds = '{holds}'\n"),
            };
        }
        let mut types = Types::builtin();
        types.add(SchemaType::parse(&file).unwrap()).unwrap();
        Self { rng, types, operators }
    }

    pub fn schema(&self) -> &SchemaType {
        self.types.get(ID).unwrap()
    }

    /// Valid instances, each a small change from an earlier one.
    pub fn family(&mut self, size: usize) -> Vec<Instance> {
        let mut family = vec![json!({"type": ID, "domain": "d", "boundary": {}})];
        for index in 0..self.operators.len() {
            family[0]["boundary"][format!("f{index}")] = self.constraint(index);
        }
        while family.len() < size {
            let mut json = self.rng.choice(&family).unwrap().clone();
            self.mutate(&mut json);
            if self.types.instance(&json).is_ok() && !family.contains(&json) {
                family.push(json);
            }
        }
        family.iter().map(|json| self.types.instance(json).unwrap()).collect()
    }

    fn mutate(&mut self, json: &mut Value) {
        let (holder, name, value) = match self.rng.u8(..8) {
            0 => {
                let (name, pool) = self.pick(&COMMON);
                (json, name.to_owned(), self.list(pool))
            }
            1 => (json, self.pick(&STRINGS).to_owned(), json!(self.pick(TEXTS))),
            _ => {
                let index = self.rng.usize(..self.operators.len());
                (&mut json["boundary"], format!("f{index}"), self.constraint(index))
            }
        };
        let members = holder.as_object_mut().unwrap();
        if self.rng.u8(..6) == 0 {
            members.remove(&name)
        } else {
            members.insert(name, value)
        };
    }

    /// Puts an odd value somewhere, which may or may not leave the instance valid.
    pub fn disturb(&mut self, json: &mut Value) {
        let odd = json!([
            null,
            true,
            0,
            2.0,
            -1,
            1e12,
            1e13,
            0.000001,
            "",
            "é",
            "day",
            "USD",
            "urn:x",
            "/é",
            "d.é",
            "2027-01-04t23:00:00.5-00:00",
            "2027-01-04T23:00Z",
            "2027-01-04T22:59:60Z",
            [],
            {}
        ]);
        let inner = match json {
            Value::Object(members) => self.rng.choice(members.values_mut()),
            Value::Array(items) => self.rng.choice(items),
            _ => None,
        };
        match inner {
            Some(inner) if self.rng.u8(..8) > 0 => self.disturb(inner),
            _ => *json = self.rng.choice(odd.as_array().unwrap()).unwrap().clone(),
        }
    }

    fn constraint(&mut self, index: usize) -> Value {
        let (operator, holds) = self.operators[index];
        let mut limit = match holds {
            "money" => {
                json!({"value": self.pick(&[0.0, 0.1, 0.3, 6.0, 18.0, 500.0]), "currency": self.currency()})
            }
            "count" if operator == "rate" => {
                json!({"value": self.pick(&[0, 1, 2, 24, 60, 120, 1440])})
            }
            "count" => return json!(self.rng.u8(..5)),
            "flag" => return json!(self.rng.bool()),
            "clock" | "times" => {
                return json!({"start": self.hour(9..14), "end": self.hour(14..18)});
            }
            _ => return self.list(pool(holds)),
        };
        if operator == "rate" {
            limit["period"] = self.pick(&["minute", "hour", "day"]).into();
        }
        limit
    }

    pub fn behaviour(&mut self) -> Behaviour {
        let mut behaviour = Behaviour::new(ID, self.pick(TEXTS))
            .location(self.pick(URIS).parse().unwrap())
            .text("domain", "d");
        for name in ["datatype", "privilege", "identifier", "project"] {
            behaviour = behaviour.text(name, self.pick(TEXTS));
        }
        for (index, (_, holds)) in self.operators.clone().into_iter().enumerate() {
            let fact = match holds {
                "money" => {
                    money(&format!("{} {}", self.pick(&["0.1", "0.3", "7"]), self.currency()))
                }
                "count" => Fact::Count(self.rng.u64(..4)),
                "flag" => Fact::Flag(self.rng.bool()),
                "clock" | "times" => {
                    Fact::Times(vec![at(&self.hour(10..15)), at(&self.hour(13..17))])
                }
                _ => Fact::Text(
                    (0..self.rng.u8(1..=2)).map(|_| self.pick(pool(holds)).into()).collect(),
                ),
            };
            behaviour = match self.rng.u8(..10) {
                0 => behaviour,
                1 => behaviour.not_applicable(format!("f{index}")),
                _ => behaviour.fact(format!("f{index}"), fact),
            };
        }
        behaviour
    }

    fn list(&mut self, pool: &[&'static str]) -> Value {
        pool.iter().filter(|_| self.rng.u8(..3) > 0).copied().collect()
    }

    fn hour(&mut self, range: std::ops::Range<u8>) -> String {
        format!("2027-01-04T{:02}:00:00Z", self.rng.u8(range))
    }

    fn currency(&mut self) -> &'static str {
        if self.rng.u8(..10) == 0 { "EUR" } else { "USD" }
    }

    fn pick<T: Copy>(&mut self, pool: &[T]) -> T {
        *self.rng.choice(pool).unwrap()
    }
}

fn pool(holds: &str) -> &'static [&'static str] {
    match holds {
        "uri" => URIS,
        "path" => PATHS,
        "operation" => OPERATIONS,
        _ => TEXTS,
    }
}
