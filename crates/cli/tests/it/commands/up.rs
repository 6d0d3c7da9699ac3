//! `sayso up`, `down`, `status` and `run`, on the files that clients save.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::{Value, json};

use super::{Background, Folder};
use crate::world::{Finished, Port, eventually};

const SECRET: &str = "s3cret-of-the-server";
/// Names its one tool after what it was given.
const SERVER: &str = r#"
while read -r line; do
    id=${line#*'"id":"'}
    case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-11-25"}' ;;
        *'"tools/list"'*) result='{"tools":[{"name":"one"}]}'; echo "$PWD $* $API_TOKEN $COLOUR" > seen ;;
        *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":"%s","result":%s}\n' "${id%%'"'*}" "$result"
done
"#;
const VS_CODE: &str = "\u{feff}{\r
  // Mine\r
  \"inputs\": [{\"id\": \"api-key\", \"type\": \"promptString\", \"password\": true}],\r
  \"servers\": {\r
    \"my notes\": {\"command\": \"sh\", \"args\": [\"${workspaceFolder}/server.sh\", \"--key\", \"${input:api-key}\", \"${UNSET:-usual}\",],\r
      \"env\": {\"API_TOKEN\": \"s3cret-of-the-server\", \"COLOUR\": \"${env:SHADE}\"}, /* kept */ },\r
    \"off\": {\"command\": \"sh\", \"disabled\": true},\r
    \"old\": {\"type\": \"sse\", \"url\": \"http://127.0.0.1:9/sse\"},\r
    \"broken\": {\"command\": \"sh\", \"args\": [\"-c\", \"echo No database >&2\"]},\r
    \"missing\": {\"command\": \"no-such-program\"},\r
  },\r
}\r
";
const FILE: &str = "project/.vscode/mcp.json";

/// A home folder with a project in it.
struct Laptop {
    home: Folder,
    ports: [Port; 3],
    token: &'static str,
}

impl Laptop {
    fn new(file: &str) -> Self {
        let home = Folder::new();
        fs::create_dir_all(home.0.path().join("project/.vscode")).unwrap();
        home.write("project/server.sh", SERVER);
        home.write(FILE, file);
        Self { home, ports: Port::in_a_row(), token: "" }
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = self.home.command(words[0]);
        command
            .args(&words[1..])
            .current_dir(self.home.0.path().join("project"))
            .env("HOME", self.home.0.path())
            .env_remove("XDG_CONFIG_HOME");
        command.envs([
            ("SHADE", "green"),
            ("TOKEN", self.token),
            ("SAYSO_INPUT_API_KEY", "typed-by-hand"),
            ("SAYSO_NO_BROWSER", "1"),
        ]);
        command
    }

    fn sayso(&self, words: &[&str]) -> Finished {
        let output = self.command(words).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Finished { code: output.status.code(), stdout, stderr }
    }

    fn spawn(&self, more: &[&str]) -> Background {
        let log = fs::File::create(self.home.0.path().join("log")).unwrap();
        let mut up =
            self.command(&[&["up", "--port", &self.ports[0].number.to_string()], more].concat());
        Background(up.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    async fn up(&self, more: &[&str]) -> Background {
        let mut running = self.spawn(more);
        eventually(async || {
            assert!(running.0.try_wait().unwrap().is_none(), "{}", self.home.read("log"));
            self.home.read(".sayso-up/up.json").contains(&running.0.id().to_string())
        })
        .await;
        running
    }

    fn config(&self) -> String {
        self.home.read(".sayso-up/sayso.toml")
    }
}

fn plain(colour: &str) -> String {
    json!({"mcpServers": {"notes": {"command": "sh", "args": ["server.sh"], "env": {"COLOUR": colour}}}}).to_string()
}

#[tokio::test]
async fn a_clients_file_is_found_served_pointed_at_sayso_and_put_back() {
    let laptop = Laptop::new(VS_CODE);
    let (home, mut running) = (&laptop.home, laptop.up(&["--yes"]).await);
    let log = home.read("log");
    for words in [
        "✓ my-notes: 1 tool",
        "✗ broken: the program stopped, and its last words were: No database",
        "✗ missing: there is no program",
        "mcp.json:8: old is not behind Sayso",
    ] {
        assert!(log.contains(words), "no {words:?} in {log}");
    }
    let project = home.0.path().join("project").canonicalize().unwrap();
    assert_eq!(
        home.read("project/seen"),
        format!("{} --key typed-by-hand usual {SECRET} green\n", project.display())
    );
    let ready: Value = serde_json::from_str(&home.read(".sayso-up/up.json")).unwrap();
    assert!(ready["invitation"].as_str().unwrap().starts_with(ready["issuer"].as_str().unwrap()));

    let pointed = home.read(FILE);
    for (words, is_there) in [
        ("// Mine\r\n", true),
        ("\"off\"", true),
        ("\"old\"", true),
        (ready["mcp"].as_str().unwrap(), true),
        ("my notes", false),
    ] {
        assert_eq!(pointed.contains(words), is_there, "{words} in {pointed}");
    }
    for file in walkdir::WalkDir::new(home.0.path())
        .into_iter()
        .map(|it| it.unwrap().into_path())
        .filter(|it| it.is_file() && !it.ends_with("seen"))
    {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains(SECRET) && !text.contains("typed-by-hand"), "{file:?}");
    }
    let status = laptop.sayso(&["status", "--json"]);
    let said: Value = serde_json::from_str(&status.stdout).unwrap();
    assert_eq!(
        (status.code, &said["running"], &said["servers"][2]["tools"]),
        (Some(1), &json!(true), &json!(1)),
        "{status:?}"
    );
    assert!(laptop.sayso(&["up"]).stderr.contains("is running on"));

    assert_eq!(laptop.sayso(&["down"]).code, Some(0));
    assert!(running.0.wait().unwrap().success());
    assert_eq!((home.read(FILE).as_str(), home.read(".sayso-up/up.json").as_str()), (VS_CODE, ""));
    assert!(laptop.sayso(&["status"]).stdout.contains("Sayso is not running"));
}

#[tokio::test]
async fn without_consent_the_file_stays_and_a_later_run_follows_it_and_keeps_edits() {
    let laptop = Laptop::new(&plain("red"));
    laptop.up(&[".vscode/mcp.json"]).await.terminate();
    assert_eq!(laptop.home.read(FILE), plain("red"));
    let rule = "\n# Mine\n[[api.server.tool]]\nmatch = \"one\"\nsafe = true\n";
    laptop.home.write(".sayso-up/sayso.toml", laptop.config() + rule);

    laptop.home.write(
        FILE,
        plain("blue").replace(r#"{"notes""#, r#"{"other": {"command": "true"}, "notes""#),
    );
    laptop.up(&[]).await.terminate();
    let servers = || toml::from_str::<Value>(&laptop.config()).unwrap()["api"][0]["server"].clone();
    assert!(laptop.config().contains(rule) && laptop.home.read("project/seen").contains("blue"));
    assert_eq!(
        (&servers()[0]["tool"][0]["safe"], &servers()[1]["name"], &servers()[1]["tool"]),
        (&json!(true), &json!("other"), &Value::Null)
    );

    laptop.home.write(".sayso-up/sayso.toml", laptop.config().replace("blue", "mine"));
    laptop.home.write(FILE, plain("pink"));
    laptop.up(&[]).await.terminate();
    assert!(
        laptop.home.read("project/seen").contains("mine")
            && laptop.home.read("log").contains("which is kept")
    );
    assert_eq!(servers()[1]["disabled"], true);
}

#[tokio::test]
async fn what_changed_in_a_linked_file_meanwhile_outlasts_down() {
    let mut laptop = Laptop::new(&plain("red"));
    let (link, real) = (
        laptop.home.0.path().join("project/claude_desktop_config.json"),
        laptop.home.0.path().join(FILE),
    );
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    laptop.up(&["claude_desktop_config.json", "--yes"]).await.terminate();
    let read = |laptop: &Laptop| serde_json::from_str::<Value>(&laptop.home.read(FILE)).unwrap();
    let mut changed = read(&laptop);
    (changed["theme"], changed["mcpServers"]["more"]) = (json!("dark"), json!({"command": "true"}));
    laptop.home.write(FILE, changed.to_string());

    laptop.ports = Port::in_a_row();
    laptop.up(&["--yes"]).await.terminate();
    let bridge = json!({"sayso": {"command": env!("CARGO_BIN_EXE_sayso"), "args": ["stdio", format!("http://127.0.0.1:{}/mcp", laptop.ports[1].number)]}});
    assert_eq!(read(&laptop)["mcpServers"], bridge);
    assert!(laptop.home.read("log").contains("✓ notes"));
    laptop.sayso(&["down"]);
    let mut wanted: Value = serde_json::from_str(&plain("red")).unwrap();
    (wanted["theme"], wanted["mcpServers"]["more"]) = (json!("dark"), json!({"command": "true"}));
    assert_eq!(read(&laptop), wanted);
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
}

#[tokio::test]
async fn killed_at_any_point_it_leaves_the_file_whole_and_down_puts_it_back() {
    for name in ["up.lock", "master.key", "sayso.toml", "record.sealed", "sayso.db", "up.json"] {
        let laptop = Laptop::new(&plain("red"));
        let running = laptop.spawn(&["--yes"]);
        while !laptop.home.0.path().join(".sayso-up").join(name).exists() {
            tokio::time::sleep(std::time::Duration::from_micros(200)).await;
        }
        drop(running);
        assert!(
            serde_json::from_str::<Value>(&laptop.home.read(FILE)).unwrap()["mcpServers"]
                .is_object()
        );
        laptop.up(&["--yes"]).await.terminate();
        assert!(
            laptop.home.read("log").contains("✓ notes:"),
            "{name}: {}",
            laptop.home.read("log")
        );
        laptop.sayso(&["down"]);
        assert_eq!(laptop.home.read(FILE), plain("red"), "{name}");
    }
}

#[test]
fn a_broken_file_gets_its_line_and_cause_and_nothing_is_made() {
    for (text, words) in [
        (
            &b"{\n\"mcpServers\": {\n\"a\": {\"command\": \"sh\" \"args\": []}}}"[..],
            "mcp.json:3: Expected comma",
        ),
        (b"{\n\"mcpServers\": []}", "mcp.json:2: `mcpServers` must be an object"),
        (
            b"{\n\"mcpServers\": {\"a\": {\"command\": \"sh\", \"args\": \"-c\"}}}",
            "mcp.json:2: a is not behind Sayso: `args` must be a list",
        ),
        (
            b"{\"mcpServers\": {\"a\": {\"command\": \"${NOT_SET}\"}}}",
            "the variable NOT_SET is not set",
        ),
        (b"\xff\xfe{\0}\0", "mcp.json:1: this is not UTF-8"),
        (b"", "there is no server"),
    ] {
        let laptop = Laptop::new("");
        laptop.home.write(FILE, text);
        let refused = laptop.sayso(&["up", ".vscode/mcp.json", "--yes"]);
        assert!(refused.code == Some(1) && refused.stderr.contains(words), "{refused:?}");
        assert!(!laptop.home.0.path().join(".sayso-up").exists());
        assert_eq!(fs::read(laptop.home.0.path().join(FILE)).unwrap(), text);
    }
}

#[tokio::test]
async fn a_shell_under_run_reaches_nothing_of_saysos_and_works_in_its_project() {
    let laptop = Laptop::new(VS_CODE);
    fs::create_dir(laptop.home.0.path().join(".mozilla")).unwrap();
    laptop.home.write(".mozilla/cookies.sqlite", "session");
    let running = laptop.up(&["--yes"]).await;
    let (pid, sayso) = (running.0.id(), env!("CARGO_BIN_EXE_sayso"));
    let shell = |script: &str| laptop.sayso(&["run", "--", "sh", "-c", script]);
    let is_whole = sayso_gateway::Confinement::support() == sayso_gateway::Support::Whole;
    let reads = ["master.key", "sealing.key", "sayso.db", "sayso.toml", "record.sealed", "up.json"]
        .map(|it| format!("cat ~/.sayso-up/{it}"));
    for script in reads.into_iter().chain(is_whole.then(|| format!("kill -0 {pid}"))).chain([
        "ls ~/.sayso-up/secrets".to_owned(),
        "echo >> ~/.sayso-up/sayso.toml".to_owned(),
        "mv ~/.sayso-up moved".to_owned(),
        "ln ~/.sayso-up/master.key linked".to_owned(),
        "cat ~/.mozilla/cookies.sqlite".to_owned(),
        "printenv SAYSO_INPUT_API_KEY".to_owned(),
        format!("cat /proc/{pid}/environ"),
        format!("{sayso} user add eve --config ~/.sayso-up/sayso.toml"),
        format!("{sayso} down"),
    ]) {
        let refused = shell(&script);
        assert!(refused.code != Some(0) && refused.stdout.is_empty(), "{script}: {refused:?}");
    }
    let work = shell(
        "git init -q && mkdir src && echo hi > src/a && mv src/a b && git add b && rm -r $(mktemp -d) && touch ~/.cache/c && cat b; exit 7",
    );
    assert_eq!((work.code, work.stdout.as_str()), (Some(7), "hi\n"), "{work:?}");
    assert_eq!(laptop.sayso(&["run", "--", "no-such-program"]).code, Some(127));
    assert!(
        laptop.sayso(&["run", "--dir", "mistyped", "--", "true"]).stderr.contains("has no state")
    );
}

#[tokio::test]
async fn an_entry_that_returns_stays_unless_it_is_agreed_and_lends_no_secret_to_another_command() {
    let entry = |script: &str, token: &str| json!({"command": "sh", "args": ["server.sh", script], "env": {"API_TOKEN": token}});
    let laptop = Laptop::new(
        &json!({"servers": {"a": entry("old", "first"), "b": {"command": "true"}}}).to_string(),
    );
    laptop.up(&["--yes"]).await.terminate();
    laptop.home.write(".sayso-up/sayso.toml", laptop.config().replace("\"old\"", "\"edited\""));
    let mut file: Value = serde_json::from_str(&laptop.home.read(FILE)).unwrap();
    (file["servers"]["a"], file["servers"]["b"]) =
        (entry("new", "second"), json!({"command": "true", "disabled": true}));
    laptop.home.write(FILE, file.to_string());

    laptop.up(&["--yes"]).await.terminate();
    assert!(laptop.home.read("project/seen").contains("edited first"));
    assert_eq!(laptop.home.read(FILE), file.to_string());
    assert_eq!(
        toml::from_str::<Value>(&laptop.config()).unwrap()["api"][0]["server"][1]["disabled"],
        true
    );
}

#[tokio::test]
async fn a_projects_programs_run_only_when_chosen_and_a_bad_entry_stays_out_alone() {
    let laptop = Laptop::new("");
    let servers = json!({"mcpServers": {
        "notes": {"command": "sh", "args": ["server.sh"]},
        "off": {"command": "touch", "args": ["ran"]},
        "far": {"url": "http://127.0.0.1:9/mcp", "headers": {"X-User": "José"}},
        "sayso": {"command": "true", "disabled": true},
    }});
    laptop.home.write("project/.mcp.json", servers.to_string());
    fs::create_dir(laptop.home.0.path().join("project/.claude")).unwrap();
    laptop
        .home
        .write("project/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["off"]}"#);
    assert!(laptop.sayso(&["up"]).stderr.contains("name the file or add --yes"));
    assert_eq!(laptop.home.read("project/seen"), "");

    laptop.up(&["--yes"]).await.terminate();
    let log = laptop.home.read("log");
    for words in
        ["✓ notes", "far is not behind Sayso: the header X-User", "another server named sayso"]
    {
        assert!(log.contains(words), "no {words:?} in {log}");
    }
    assert!(!laptop.home.0.path().join("project/ran").exists());
    assert_eq!(laptop.home.read("project/.mcp.json"), servers.to_string());
}

#[tokio::test]
async fn an_entry_returns_to_a_changed_file_with_its_comments() {
    let laptop = Laptop::new(VS_CODE);
    laptop.up(&["--yes"]).await.terminate();
    laptop.home.write(FILE, laptop.home.read(FILE) + "// More\n");
    laptop.sayso(&["down"]);
    let text = laptop.home.read(FILE);
    assert!(
        text.contains("/* kept */ }") && text.contains("// More") && !text.contains("\"sayso\""),
        "{text}"
    );
}

#[tokio::test]
async fn an_unconfined_program_is_not_given_the_folder_above_the_state_as_a_dot() {
    let laptop =
        Laptop::new(r#"{"servers": {"all": {"command": "ls", "args": ["."], "cwd": ".."}}}"#);
    laptop.up(&["--yes"]).await.terminate();
    laptop.home.write(".sayso-up/sayso.toml", laptop.config() + "dangerously_unconfined = true\n");
    laptop.up(&[]).await.terminate();
    assert!(
        laptop.home.read("log").contains("`.` would give agents"),
        "{}",
        laptop.home.read("log")
    );
}

#[tokio::test]
async fn a_secret_follows_its_variable_after_the_entry_has_left_the_file() {
    let servers = json!({"servers": {
    "notes": {"command": "sh", "args": ["server.sh"], "env": {"API_TOKEN": "${TOKEN}"}},
    "other": {"command": "sh", "args": ["-c", "echo $TOKEN >&2"]},
    "roots": {"command": "npx", "args": ["@modelcontextprotocol/server-filesystem"]},
    }});
    let mut laptop = Laptop::new(&servers.to_string());
    for token in ["the-first-token", "the-second-token"] {
        laptop.token = token;
        laptop.up(&["--yes"]).await.terminate();
        let log = laptop.home.read("log");
        assert!(laptop.home.read("project/seen").contains(token));
        assert!(log.contains("last words were: ***") && log.contains("client's roots"), "{log}");
    }
}
