//! Bringing `sayso.toml` up to date with the clients' files, and keeping what the person has edited.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use http::{Request, StatusCode, header};
use sayso_gateway::{MAX_SERVER_NAME_CHARS, Private, real_path};
use sayso_net::Outbound;
use sayso_protocol::Identifier;
use serde_json::json;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::client::ClientFile;
use super::keys::{DRAFTED, Keys};
use super::launch::{Launch, Reading};
use super::record::{Origin, Record};
use super::{CONFIG, State};
use crate::{config, files, output};

const DEFAULT_PORT: u16 = 8400;
const RESOURCES: &str =
    r#"mcp_resource = [{ match = "*", ask = { scope = "mcp.call", reason = "Read {args.uri}" } }]"#;
const PROBE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Draft {
    document: DocumentMut,
    pub mcp: String,
    /// The entries that Sayso serves as they stand.
    pub served: Vec<Origin>,
    /// Those whose server it serves as the person has edited it.
    edited: Vec<Origin>,
    disabled: Vec<Origin>,
    secrets: BTreeMap<String, String>,
}

impl Draft {
    /// Changes nothing yet.
    pub fn open(state: &State, port: Option<u16>, public_url: Option<&Identifier>) -> Result<Self> {
        let path = state.path(CONFIG);
        let text = match path.exists() {
            // This gives a mistake its line.
            true => config::private_named_in(&path).and_then(|_| Ok(fs::read_to_string(&path)?))?,
            false => include_str!("sayso.toml").replace(
                "$desktop",
                if has_desktop() { "\n[server.notify.desktop]\n" } else { "" },
            ),
        };
        let mut draft = Self {
            document: text.parse()?,
            mcp: String::new(),
            served: Vec::new(),
            edited: Vec::new(),
            disabled: Vec::new(),
            secrets: BTreeMap::new(),
        };
        if let Some(port) = port.or((!path.exists()).then_some(DEFAULT_PORT)) {
            draft.document.insert("issuer", value(format!("http://127.0.0.1:{port}")));
            draft.group()?.insert("resource", value(format!("http://127.0.0.1:{}/mcp", port + 1)));
        }
        draft.mcp =
            draft.group()?.get("resource").and_then(Item::as_str).unwrap_or_default().to_owned();
        draft.set_public(public_url)?;
        Ok(draft)
    }

    fn group(&mut self) -> Result<&mut Table> {
        let apis = self
            .document
            .get_mut("api")
            .and_then(Item::as_array_of_tables_mut)
            .into_iter()
            .flat_map(ArrayOfTables::iter_mut);
        let group =
            apis.into_iter().find(|it| !it.contains_key("upstream") && !it.contains_key("command"));
        group.with_context(|| {
            format!("{CONFIG} has lost the [[api]] that holds the servers; put it back")
        })
    }

    fn servers(&mut self) -> Result<&mut ArrayOfTables> {
        let servers = self
            .group()?
            .entry("server")
            .or_insert(ArrayOfTables::new().into())
            .as_array_of_tables_mut();
        servers.with_context(|| format!("in {CONFIG}, write each server as an [[api.server]]"))
    }

    fn server(&mut self, name: &str) -> Result<Option<&mut Table>> {
        Ok(self
            .servers()?
            .iter_mut()
            .find(|it| it.get("name").and_then(Item::as_str) == Some(name)))
    }

    /// Nothing is served to the internet unless this run asks for it.
    fn set_public(&mut self, url: Option<&Identifier>) -> Result<()> {
        let issuer: Identifier =
            self.document.get("issuer").and_then(Item::as_str).unwrap_or_default().parse()?;
        let server = table_in(self.document.as_table_mut(), "server")?;
        server.remove("public");
        if let Some(url) = url {
            let port =
                issuer.url().port_or_known_default().unwrap_or(DEFAULT_PORT).saturating_add(2);
            table_in(server, "public")?
                .extend([("url", url.to_string()), ("listen", format!("127.0.0.1:{port}"))]);
            table_in(table_in(server, "notify")?, "push")?.set_implicit(false);
        }
        Ok(())
    }

    /// Says which entries are left out, and why. `may_run` is asked about each new one.
    pub async fn take_in(
        &mut self,
        state: &State,
        clients: &[ClientFile],
        record: &mut Record,
        may_run: impl Fn(&Origin) -> Result<bool>,
    ) -> Result<()> {
        let (mut inputs, mut drafted) = (BTreeMap::new(), BTreeMap::<String, Launch>::new());
        for (file, (origin, entry)) in clients
            .iter()
            .flat_map(|file| file.entries(&self.mcp).into_iter().map(move |it| (file, it)))
            .collect::<Vec<_>>()
        {
            if file.is_disabled(&origin, entry) {
                self.disabled.push(origin);
                continue;
            }
            let known = record
                .servers
                .iter()
                .find(|(_, it)| it.origins.contains(&origin))
                .map(|(name, _)| name.clone());
            let read =
                Reading { file, entry, may_prompt: known.is_none(), inputs: &mut inputs }.launch();
            let place = || {
                format!(
                    "{}: {}",
                    file.place(
                        &[origin.list.as_slice(), std::slice::from_ref(&origin.name)].concat()
                    ),
                    origin.name
                )
            };
            let launch = match (read, &known) {
                (Ok(_), None) if !may_run(&origin)? => continue,
                (Ok(read), _) => read,
                (Err(why), Some(_)) => {
                    output::note(format!("{} stays as it was last time: {why:#}", place()));
                    self.served.push(origin);
                    continue;
                }
                (Err(why), None) => {
                    output::note(format!("{} is not behind Sayso: {why:#}", place()));
                    continue;
                }
            };
            // Several clients often have the same server.
            let is_free = |name: &String| {
                drafted.get(name).map_or(!record.servers.contains_key(name), |it| *it == launch)
            };
            let name = known
                .clone()
                .filter(|it| drafted.get(it).is_none_or(|it| *it == launch))
                .or_else(|| names_for(&origin.name).find(is_free))
                .unwrap_or_default();
            if known.as_ref() == Some(&name) && self.server(&name)?.is_none() {
                output::note(format!(
                    "{} is not behind Sayso, as you took it out of {CONFIG}",
                    place()
                ));
                continue;
            }
            record.servers.values_mut().for_each(|it| it.origins.retain(|it| *it != origin));
            let earlier = record.servers.entry(name.clone()).or_default();
            earlier.origins.push(origin.clone());
            if let Entry::Vacant(free) = drafted.entry(name.clone()) {
                let mut keys = Keys::of(&name, &launch, &inputs);
                if let Launch::Remote { url, headers } = &launch
                    && !headers.keys().any(|it| it.eq_ignore_ascii_case("authorization"))
                    && keys.secrets.is_empty()
                    && wants_login(url).await.unwrap_or(earlier.keys.contains("account.kind"))
                {
                    keys.add("account.kind", r#""oauth""#);
                }
                if !self.merge(&name, &earlier.keys, &keys.text)? {
                    output::note(format!(
                        "{} has changed, and so has its part of {CONFIG}, which is kept; make the change there too",
                        place()
                    ));
                    // Its secrets are for the new address or command.
                    self.edited.push(origin);
                    continue;
                }
                (earlier.keys, _) = (keys.text, self.secrets.extend(keys.secrets));
                cramped(&launch, state).iter().for_each(|it| output::note(format!("{} cannot list {} or add to it, because Sayso's state or a browser's is below that. Move what it needs into a folder of its own.", place(), it.display())));
                free.insert(launch);
            }
            self.served.push(origin);
        }
        self.disable_missing(record)?;
        self.renew_secrets(record);
        let here = env::current_dir()?;
        for server in self.servers()?.iter().filter(|it| !it.contains_key("disabled")) {
            if let [Some(name), Some(folder)] =
                ["name", "as_user"].map(|key| server.get(key)?.as_str())
                && Path::new(folder) != here
            {
                output::note(format!("{name} runs in {folder}"));
            }
        }
        let names =
            Vec::from_iter(clients.iter().map(|it| it.path.display().to_string())).join(" or ");
        ensure!(
            !self.servers()?.is_empty(),
            "there is no server to serve in {names}; Sayso reads `mcpServers` and `servers`"
        );
        Ok(())
    }

    /// An entry that has left its file still takes its secrets from the variables that it named.
    fn renew_secrets(&mut self, record: &Record) {
        let originals = record
            .pointed
            .iter()
            .filter_map(|(path, it)| ClientFile::of(path.clone(), it.original.clone()).ok());
        let reaching = |keys: &str| {
            Vec::from_iter(keys.lines().filter(|it| !it.starts_with("as_user")).map(str::to_owned))
        };
        for file in originals {
            for (origin, entry) in file.entries(&self.mcp) {
                let is_back = [&self.served, &self.edited].iter().any(|it| it.contains(&origin));
                let has_variables =
                    entry.to_string().contains("${") || entry.get("envFile").is_some();
                let server =
                    record.servers.iter().find(|(_, it)| it.origins.first() == Some(&origin));
                let mut inputs = BTreeMap::new();
                if let Some((name, drafted)) =
                    server.filter(|_| has_variables && !is_back && record.has_moved(&origin))
                    && let Ok(launch) =
                        (Reading { file: &file, entry, may_prompt: false, inputs: &mut inputs })
                            .launch()
                {
                    let keys = Keys::of(name, &launch, &inputs);
                    if reaching(&keys.text) == reaching(&drafted.keys) {
                        self.secrets.extend(keys.secrets);
                    }
                }
            }
        }
    }

    /// False if the person's edits keep a change out.
    fn merge(&mut self, name: &str, earlier: &str, keys: &str) -> Result<bool> {
        if self.server(name)?.is_none() {
            let mut table = Table::from_iter([("name", name)]);
            // Resources without a rule would be hidden.
            if !keys.contains("\nrules = ") {
                table.extend(RESOURCES.parse::<DocumentMut>()?.into_table());
            }
            self.servers()?.push(table);
        }
        let Some(table) = self.server(name)?.filter(|_| earlier != keys) else { return Ok(true) };
        let own = Table::from_iter(
            DRAFTED.into_iter().filter_map(|key| Some((key, table.get(key)?.clone()))),
        );
        let own: toml::Table = DocumentMut::from(own).to_string().parse()?;
        if own != earlier.parse::<toml::Table>()? {
            return Ok(own == keys.parse::<toml::Table>()?);
        }
        table.retain(|key, _| !DRAFTED.contains(&key));
        table.extend(keys.parse::<DocumentMut>()?.into_table());
        Ok(true)
    }

    /// Disabled and not removed, since the person may have written rules for it.
    fn disable_missing(&mut self, record: &mut Record) -> Result<()> {
        let is_gone = |origins: &[Origin]| {
            !origins.iter().any(|it| {
                self.served.contains(it)
                    || self.edited.contains(it)
                    || (record.has_moved(it) && !self.disabled.contains(it))
            })
        };
        let states = Vec::from_iter(record.servers.values().map(|it| is_gone(&it.origins)));
        for ((name, drafted), is_gone) in record.servers.iter_mut().zip(states) {
            match self.server(name)?.filter(|_| drafted.is_gone != is_gone) {
                Some(table) if is_gone => drop(table.insert("disabled", value(true))),
                Some(table) => drop(table.remove("disabled")),
                None => {}
            }
            drafted.is_gone = is_gone;
        }
        Ok(())
    }

    pub fn write(&self, state: &State) -> Result<()> {
        self.secrets.iter().try_for_each(|(file, secret)| state.seal(file, secret))?;
        files::replace(&state.path(CONFIG), &self.document.to_string())
    }
}

fn table_in<'a>(table: &'a mut Table, key: &str) -> Result<&'a mut Table> {
    let mut new = Table::new();
    new.set_implicit(true);
    table
        .entry(key)
        .or_insert(new.into())
        .as_table_mut()
        .with_context(|| format!("in {CONFIG}, write `{key}` as a table with a header"))
}

fn has_desktop() -> bool {
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"]
        .iter()
        .any(|it| env::var_os(it).is_some());
    cfg!(target_os = "macos") || (cfg!(unix) && has_screen)
}

/// Its own, as far as a tool's name can hold that, and then with a number.
fn names_for(name: &str) -> impl Iterator<Item = String> {
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
    let plain = Vec::from_iter(plain.split('_').filter(|it| !it.is_empty())).join("_");
    let plain =
        format!("{plain:.*}", MAX_SERVER_NAME_CHARS - 4).trim_matches(['-', '_']).to_owned();
    let plain = if plain.is_empty() { "server".to_owned() } else { plain };
    [plain.clone()].into_iter().chain((2..).map(move |number| format!("{plain}-{number}")))
}

/// A folder that a program is given, itself or as a file's, and in which confinement hampers it.
fn cramped(launch: &Launch, state: &State) -> Option<PathBuf> {
    let Launch::Program { command, env, folder } = launch else { return None };
    let hidden = Private::in_folder(state.folder()).hidden_from_user();
    let paths = command
        .iter()
        .skip(1)
        .chain(env.values())
        .filter_map(|it| match Path::new(it).strip_prefix("~") {
            Ok(rest) => Some(env::home_dir()?.join(rest)),
            Err(_) => it.starts_with(['/', '.']).then(|| folder.join(it)),
        })
        .filter(|_| cfg!(target_os = "linux"));
    let is_data = |it: &Path| {
        it.extension()
            .is_some_and(|it| ["db", "json", "jsonl", "sqlite"].iter().any(|data| it == *data))
    };
    let mut folders = paths.filter_map(|it| {
        if it.is_dir() { Some(it.as_path()) } else { it.parent().filter(|_| is_data(&it)) }
            .map(real_path)
    });
    folders.find(|folder| hidden.iter().any(|it| it.starts_with(folder)))
}

/// `None` if it cannot be asked.
async fn wants_login(url: &str) -> Option<bool> {
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
    let request = Request::post(url)
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::ACCEPT, "application/json, text/event-stream");
    let outbound = Outbound::new(&url.split('?').next()?.parse().ok()?, None).ok()?;
    let answer =
        tokio::time::timeout(PROBE_PATIENCE, outbound.forward(request.body(hello.into()).ok()?))
            .await;
    Some(answer.ok()?.ok()?.status() == StatusCode::UNAUTHORIZED)
}
