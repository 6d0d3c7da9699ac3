//! Every seed keeps the properties of its target. Inputs that once broke one are among them.

use std::fs;
use std::path::Path;

fn replay(target: &str, check: fn(&str)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
    for seed in fs::read_dir(folder).unwrap() {
        let path = seed.unwrap().path();
        println!("{}", path.display());
        check(&fs::read_to_string(path).unwrap());
    }
}

#[test]
fn auth_seeds() {
    replay("auth", sayso_fuzz::auth::check);
}

#[test]
fn instances_seeds() {
    replay("instances", sayso_fuzz::instances::check);
}

#[test]
fn routes_seeds() {
    replay("routes", sayso_fuzz::routes::check);
}

#[test]
fn templates_seeds() {
    replay("templates", sayso_fuzz::templates::check);
}

#[test]
fn types_seeds() {
    replay("types", sayso_fuzz::types::check);
}

#[test]
fn bodies_seeds() {
    replay("bodies", sayso_fuzz::bodies::check);
}

#[test]
fn imports_seeds() {
    replay("imports", sayso_fuzz::imports::check);
}

#[test]
fn mcp_seeds() {
    replay("mcp", sayso_fuzz::mcp::check);
}

#[test]
fn plans_seeds() {
    replay("plans", sayso_fuzz::plans::check);
}
