//! Finding all that is Sayso's own, so that MCP programs can be kept from it.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sayso_gateway::{Private, SEALING_KEY};
use toml::{Table, Value};

use super::include::Included;
use super::source::Source;
use super::{Database, File};

const BESIDE_SQLITE: [&str; 6] = ["", "-wal", "-shm", "-journal", "-reserve", ".moved"];

pub fn gather(
    source: &Source,
    file: &File,
    included: &[Included],
    database: &Database,
) -> Result<Private> {
    let directory = source.directory();
    let mut private = Private::in_folder(directory);
    // From the text, so that a secret is found wherever a setting takes one.
    for source in included.iter().map(|it| &it.source).chain([source]) {
        secrets(&source.parse()?, &mut |kind, name| match kind {
            "env" => private.variables.push(name.to_owned()),
            _ => {
                let sealed = (kind == "sealed").then(|| sayso_gateway::Secret::Sealed(name.into()));
                private.sealed.extend(sealed.and_then(|it| it.read(source.directory()).ok()));
                private.secret_files.push(source.directory().join(name));
            }
        });
        private.secret_files.push(source.directory().join(SEALING_KEY));
        private.other_files.push(source.path().to_owned());
    }
    private.secret_files.retain(|it| it.exists());
    private.values.extend(source.secret(&file.master_key).ok());

    let policy = file.server.iter().flat_map(|it| &it.get_ref().policy);
    private.other_files.extend(policy.chain(&file.types).map(|it| directory.join(it.get_ref())));
    private.other_files.extend(env::current_exe());
    private.certificates.extend(file.extra_ca.iter().map(|it| directory.join(it.get_ref())));

    match database {
        Database::Sqlite(path) => {
            // SQLite keeps its other files beside the target of a link.
            let real = Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
            let beside = |ending| PathBuf::from(format!("{}{ending}", real.display()));
            private.secret_files.extend(BESIDE_SQLITE.map(beside).into_iter().chain([path.into()]));
            private.folders.extend(real.parent().map(Path::to_owned));
            private.program_data = real.with_file_name("program-data");
        }
        Database::Postgres(location) => {
            private.values.push(location.clone());
            add_postgres(&mut private, location);
        }
    }
    if let Some(folder) = &file.program_data {
        private.program_data = directory.join(folder);
    }
    Ok(private)
}

/// Gives each one's kind and name.
fn secrets(table: &Table, found: &mut impl FnMut(&str, &str)) {
    for (key, value) in table {
        match value {
            Value::String(name)
                if ["env", "file", "sealed"].contains(&key.as_str()) && table.len() == 1 =>
            {
                found(key, name)
            }
            Value::Table(files) if key == "tls" => files
                .get("key")
                .and_then(Value::as_str)
                .into_iter()
                .for_each(|it| found("file", it)),
            Value::Table(inner) => secrets(inner, found),
            Value::Array(items) => {
                items.iter().filter_map(Value::as_table).for_each(|it| secrets(it, found));
            }
            _ => {}
        }
    }
}

fn add_postgres(private: &mut Private, location: &str) {
    let query = location.split_once('?').unwrap_or_default().1;
    for (name, path) in url::form_urlencoded::parse(query.as_bytes()) {
        match &*name {
            "sslrootcert" | "sslcert" => private.certificates.push(PathBuf::from(&*path)),
            "sslkey" => private.secret_files.push(PathBuf::from(&*path)),
            _ => {}
        }
    }
    (private.open_ports, private.has_open_socket) =
        sayso_db::Db::open_ways_in(location).unwrap_or_default();
}
