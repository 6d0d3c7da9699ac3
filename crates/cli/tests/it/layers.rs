//! The layout of `docs/architecture.md`: imports point down, and the server's SQL is in `store`.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// From the top down.
const LAYERS: [(&str, &[&str]); 3] = [
    ("guard", &["http", "permit", "ledger", "decide"]),
    ("gateway", &["front", "pipeline", "upstream", "rules", "members"]),
    ("server", &["http", "flows", "store", "model"]),
];

/// Each file's path below `src`, and its code without comments.
fn sources(name: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src"));
    let files = WalkDir::new(&root).into_iter().map(Result::unwrap);
    let read = |file: walkdir::DirEntry| {
        let text = std::fs::read_to_string(file.path()).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        (file.path().strip_prefix(&root).unwrap().to_owned(), Vec::from_iter(code).join("\n"))
    };
    files
        .filter(|file| file.file_type().is_file() && file.file_name() != "lib.rs")
        .map(read)
        .collect()
}

/// What `code`, in the file at `path`, may not name.
fn upward(layers: &[&str], path: &Path, code: &str) -> Vec<String> {
    let module = path.with_extension("");
    let module = Vec::from_iter(module.iter().filter(|part| *part != "mod"));
    let Some(own) = layers.iter().position(|layer| module[0] == *layer) else {
        return vec!["a file in no layer".to_owned()];
    };
    // A name at the crate's root, such as a re-export, could stand for anything.
    let named = code.split("crate::").skip(1);
    let named = named.map(|rest| rest.split(|it: char| !it.is_alphanumeric()).next().unwrap());
    let mut found = Vec::from_iter(named.filter(|it| !layers[own..].contains(it)).map(Into::into));
    let to_root = "super::".repeat(module.len());
    found.extend(code.contains(&to_root).then_some(to_root));
    found
}

#[test]
fn imports_point_only_down() {
    for (name, layers) in LAYERS {
        for (path, code) in sources(name) {
            assert_eq!(upward(layers, &path, &code), [""; 0], "in {name}/{}", path.display());
        }
    }
}

#[test]
fn the_check_sees_each_way_up() {
    let found = |path: &str, code| upward(LAYERS[2].1, Path::new(path), code);
    assert_eq!(found("store/a.rs", "use crate::model::A; use super::b;"), [""; 0]);
    assert_eq!(found("store/a.rs", "fn f() { crate::flows::end() }"), ["flows"]);
    assert_eq!(found("store/a.rs", "use crate::{flows, model};"), [""]);
    assert_eq!(found("store/a.rs", "use crate::Settings;"), ["Settings"]);
    assert_eq!(found("store/a.rs", "use super::super::http;"), ["super::super::"]);
    assert_eq!(found("store/mod.rs", "use super::http;"), ["super::"]);
    assert_eq!(found("util.rs", ""), ["a file in no layer"]);
}

#[test]
fn all_of_the_servers_sql_is_in_the_store() {
    let has_sql = |code: &str| {
        ["SELECT ", "INSERT INTO", "UPDATE ", "DELETE FROM"].iter().any(|it| code.contains(it))
    };
    let files = Vec::from_iter(sources("server").into_iter().filter(|(_, code)| has_sql(code)));
    assert!(!files.is_empty());
    for (path, _) in files {
        assert!(path.starts_with("store"), "{} has SQL", path.display());
    }
}

#[test]
fn only_one_file_takes_the_servers_locks() {
    for (path, code) in sources("server") {
        let takes_one =
            ["tx.lock(", ".defer_lock(", ".defer_row_lock("].iter().any(|it| code.contains(it));
        assert_eq!(takes_one, path == Path::new("store/locks.rs"), "{}", path.display());
    }
}
