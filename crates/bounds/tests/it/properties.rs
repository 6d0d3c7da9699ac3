//! Laws that hold for every type. Each test also counts the cases that put its law to work.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use sayso_bounds::{Behaviour, Charge, Instance};

use crate::generate::World;
use crate::samples::{judge, now};

const SEEDS: u64 = 200;
const FAMILY: usize = 10;

fn subsets(family: &[Instance]) -> Vec<(usize, usize)> {
    let pairs =
        (0..family.len()).flat_map(|child| (0..family.len()).map(move |parent| (child, parent)));
    pairs
        .filter(|&(child, parent)| child != parent && family[child].within(&family[parent]).is_ok())
        .collect()
}

/// The charges, if a fresh ledger would take them.
fn permitted(instance: &Instance, behaviour: &Behaviour) -> Option<Vec<Charge>> {
    let charges = instance.evaluate(behaviour, now()).ok()?;
    charges.iter().all(|charge| charge.amount <= charge.limit).then_some(charges)
}

#[test]
fn subset_is_reflexive_and_transitive() {
    let (mut chains, mut unrelated) = (0, 0);
    for seed in 0..SEEDS {
        let family = World::new(seed).family(FAMILY);
        assert!(family.iter().all(|instance| instance.within(instance).is_ok()), "seed {seed}");
        let subsets = subsets(&family);
        unrelated += FAMILY * (FAMILY - 1) - subsets.len();
        for &(child, middle) in &subsets {
            for &(_, top) in subsets.iter().filter(|&&(inner, top)| inner == middle && top != child)
            {
                assert!(subsets.contains(&(child, top)), "seed {seed}");
                chains += 1;
            }
        }
    }
    assert!(chains > 2000 && unrelated > 2000, "{chains} chains, {unrelated} unrelated pairs");
}

#[test]
fn whatever_a_subset_permits_its_parent_permits() {
    let mut hits = BTreeMap::new();
    for seed in 0..SEEDS {
        let mut world = World::new(seed);
        let family = world.family(FAMILY);
        let subsets = subsets(&family);
        for _ in 0..20 {
            let behaviour = world.behaviour();
            let verdicts: Vec<_> = family.iter().map(|it| permitted(it, &behaviour)).collect();
            for &(child, parent) in subsets.iter().filter(|(child, _)| verdicts[*child].is_some()) {
                assert!(
                    verdicts[parent].is_some(),
                    "seed {seed}: {} in {}",
                    family[child].to_json(),
                    family[parent].to_json()
                );
                for (index, operator) in world.operators.iter().enumerate() {
                    *hits.entry(*operator).or_insert(0) +=
                        usize::from(family[parent].has(&format!("f{index}")));
                }
            }
        }
    }
    assert!(hits.len() == 14 && hits.values().all(|count| *count > 200), "{hits:?}");
}

#[test]
fn the_json_schema_accepts_whatever_the_validator_accepts() {
    let (mut odd_but_valid, mut refused_by_both) = (0, 0);
    for seed in 0..SEEDS {
        let mut world = World::new(seed);
        let accepts = judge(world.schema());
        for instance in world.family(FAMILY) {
            assert!(accepts(&instance.to_json()), "seed {seed}: {}", instance.to_json());
            for _ in 0..8 {
                let mut json = instance.to_json();
                world.disturb(&mut json);
                let (is_valid, is_accepted) = (world.types.instance(&json).is_ok(), accepts(&json));
                assert!(is_accepted || !is_valid, "seed {seed}: {json}");
                odd_but_valid += usize::from(is_valid);
                refused_by_both += usize::from(!is_accepted);
            }
        }
    }
    assert!(odd_but_valid > 500 && refused_by_both > 500, "{odd_but_valid}, {refused_by_both}");
}

#[test]
fn a_covering_instance_clears_the_denial_with_nothing_to_spare() {
    let mut covered = 0;
    for seed in 0..SEEDS {
        let mut world = World::new(seed);
        for _ in 0..10 {
            let behaviour = world.behaviour();
            if let Some(covering) =
                world.schema().covering(&behaviour, now(), SignedDuration::from_mins(5))
            {
                let granted = world.types.instance(&covering.to_json()).unwrap();
                let charges = permitted(&granted, &behaviour).unwrap();
                assert!(charges.iter().all(|charge| charge.amount == charge.limit), "seed {seed}");
                covered += 1;
            }
        }
    }
    assert!(covered > 1000, "{covered}");
}
