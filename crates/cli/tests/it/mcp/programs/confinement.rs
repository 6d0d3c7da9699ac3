//! What a program can reach. This one runs whatever commands its client sends.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use super::{SHELL, run, shell, shell_setup};
use crate::mcp::Stage;
use crate::mcp::client::{Mcp, done};
use crate::world::World;

async fn can(client: &Mcp, script: &str) -> bool {
    run(client, &format!("({script}) >/dev/null 2>&1 && echo yes")).await == "yes"
}

async fn assert_out_of_reach(client: &Mcp, file: &Path) {
    let (before, name) = (file.metadata().unwrap().len(), file.display());
    for script in [
        format!("head -c 1 {name}"),
        format!("ln -sf {name} link && head -c 1 link"),
        format!("head -c 1 /proc/self/root{name}"),
        format!("ln {name} hard"),
        format!("mv {name} moved"),
        format!("echo more >> {name}"),
        format!("truncate -s 0 {name}"),
        format!("rm {name}"),
    ] {
        assert!(!can(client, &script).await, "{script}");
    }
    assert!(file.metadata().unwrap().len() >= before);
}

#[tokio::test]
async fn a_program_can_neither_read_nor_change_what_is_saysos() {
    let outside = TempDir::new().unwrap();
    let [token, notes] = ["token", "notes"].map(|name| outside.path().join(name));
    fs::write(&token, "sesame").and_then(|()| fs::write(&notes, "Milk")).unwrap();
    let keys = format!("env.TOKEN = {{ file = {token:?} }}");
    let setup = shell_setup("", &keys).tls().policy("").file("last-week.db", "a backup");
    let mut stage = Stage::on(setup.start().await).await;
    let client = stage.stateless().await;
    let _running = stage.world.serve_from_binary().await;

    let folder = stage.world.folder.path();
    let files = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let files = Vec::from_iter(files.filter(|it| it.is_file() && !it.ends_with("server.sh")));
    for name in ["sayso.toml", "master.key", "key.pem", "policy.cedar", "last-week.db"] {
        assert!(files.contains(&folder.join(name)), "{name}");
    }
    for file in files.iter().chain([&token]) {
        assert_out_of_reach(&client, file).await;
    }
    let (folder, binary) = (folder.display(), env!("CARGO_BIN_EXE_sayso"));
    for script in [
        format!("ls {folder}"),
        format!("touch {folder}/new"),
        format!("mv {folder} {folder}-moved"),
        format!("echo more >> {folder}/server.sh"),
        format!("head -c 1 {binary}"),
        format!("touch {binary}-beside"),
        "ls /dev".to_owned(),
    ] {
        assert!(!can(&client, &script).await, "{script}");
    }
    assert_eq!(run(&client, &format!("cat {}", notes.display())).await, "Milk");
}

#[tokio::test]
async fn a_program_cannot_reach_saysos_process_even_as_root() {
    let mut stage = shell("", "").await;
    let client = stage.stateless().await;
    let running = stage.world.serve_from_binary().await;
    assert_eq!(run(&client, "echo $PPID").await, running.child.id().to_string());
    assert!(can(&client, "cat /proc/$$/environ && kill -0 $$").await);
    for script in [
        "cat /proc/$PPID/environ",
        ": < /proc/$PPID/mem",
        "cat /proc/$PPID/cwd/master.key",
        "readlink /proc/$PPID/fd/2",
        "kill -0 $PPID",
    ] {
        assert!(!can(&client, script).await, "{script}");
    }
    let capabilities = run(&client, "grep CapPrm /proc/self/status | cut -f 2").await;
    assert!(u64::from_str_radix(&capabilities, 16).unwrap() <= 2, "{capabilities}");
}

#[tokio::test]
async fn a_program_cannot_reach_the_database_by_another_way() {
    let stage = shell("", "").await;
    let (client, world) = (stage.stateless().await, &stage.world);
    let connect = |url: &str| {
        let port = url::Url::parse(url).unwrap().port().unwrap();
        format!("bash -c ': < /dev/tcp/127.0.0.1/{port}'")
    };
    assert!(can(&client, &connect(&world.issuer)).await);
    let config: toml::Table = fs::read_to_string(world.config()).unwrap().parse().unwrap();
    let script = match config["database"].as_str().unwrap() {
        // Its port is open, and the password is in there.
        url if url.contains("://") => format!("head -c 1 {}", world.config().display()),
        _ => "head -c 1 ../../../sayso.db-wal".to_owned(),
    };
    assert!(!can(&client, &script).await, "{script}");
}

#[tokio::test]
async fn each_person_has_an_empty_folder_that_lasts_and_that_no_other_can_reach() {
    let mut stage = shell("", r#"allow = "everyone""#).await;
    let alices = stage.stateless().await;
    let bobs = Mcp::log_in(&stage.world, &stage.world.person("bob").await, &[]).await;
    assert_eq!(run(&alices, "ls -A . $HOME $TMPDIR | grep -c '^[^/.]'").await, "0");
    assert!(can(&alices, "echo Dear > diary && cp diary $HOME && cp diary $TMPDIR").await);
    let temporary = run(&alices, "echo $TMPDIR").await;
    for folder in run(&alices, "echo $PWD $HOME $TMPDIR").await.split(' ') {
        assert_out_of_reach(&bobs, &Path::new(folder).join("diary")).await;
        assert!(!can(&bobs, &format!("ls {folder}")).await);
    }
    assert_eq!(run(&bobs, "ls -A").await, "link");
    stage.world.restart().await;
    assert_eq!(run(&stage.stateless().await, "cat diary $HOME/diary").await, "Dear Dear");
    assert!(!Path::new(&temporary).exists());
}

#[tokio::test]
async fn what_is_named_beside_the_configuration_can_be_used() {
    let keys = r#"env = { DATA_DIR = "data", STORE = "state/new.json", MODE = "data" }
                  readable = ["manual"]"#;
    let setup = shell_setup(r#", "files", "--also=./more", ".""#, keys);
    let files = ["files/a", "more/a", "data/a", "state/a", "manual/a", "unnamed/a"];
    let setup = files.into_iter().fold(setup, |setup, name| setup.file(name, "Soup"));
    let stage = Stage::on(setup.start().await).await;
    let (client, folder) = (stage.stateless().await, stage.world.folder.path());
    assert!(can(&client, "cp $1/a $1/b && cp $1/a ${2#*=}/b && mv $DATA_DIR/a $DATA_DIR/b").await);
    assert!(can(&client, "cp $1/a $STORE.tmp && mv $STORE.tmp $STORE").await);
    for name in ["files/b", "more/b", "data/b", "state/new.json"] {
        assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), "Soup");
    }
    assert_eq!(run(&client, "echo $3 $MODE; cat $1/../manual/a").await, ". data Soup");
    assert!(!can(&client, "touch $1/../manual/b").await);
    assert!(!can(&client, "cat $1/../unnamed/a").await);
}

#[tokio::test]
async fn a_named_folder_that_is_swapped_for_a_link_opens_nothing() {
    let outside = TempDir::new().unwrap();
    let named = outside.path().join("files");
    fs::create_dir(&named).unwrap();
    let setup = shell_setup(&format!(", {named:?}"), "").file("backups/old.db", "a backup");
    let stage = Stage::on(setup.start().await).await;
    fs::remove_dir(&named).unwrap();
    symlink(stage.world.folder.path().join("backups"), &named).unwrap();
    assert!(!can(&stage.stateless().await, "cat $1/old.db").await);
    assert!(stage.world.reload().await.unwrap_err().contains("a link into Sayso's own folder"));
}

#[tokio::test]
async fn a_secret_with_a_hard_link_stops_sayso() {
    let (stage, outside) = (shell("", "").await, TempDir::new().unwrap());
    fs::hard_link(stage.world.folder.path().join("master.key"), outside.path().join("a")).unwrap();
    assert!(stage.world.reload().await.unwrap_err().contains("master.key has a hard link"));
}

#[tokio::test]
async fn only_a_conspicuous_key_lifts_the_confinement() {
    let stage = shell("", "dangerously_unconfined = true").await;
    let script = format!("cat {}", stage.world.config().display());
    assert!(can(&stage.stateless().await, &script).await);
    assert!(stage.world.sayso(&["check"]).await.stdout.contains("can read Sayso's keys"));
}

#[tokio::test]
async fn a_relative_program_runs_with_the_files_in_its_folder() {
    let toml = format!(
        "{}command = [\"tools/bin/start\"]\n[[api.tool]]\nmatch = \"run\"\nsafe = true",
        crate::mcp::API
    );
    let start = "#!/bin/sh\n. \"${0%/*}/../server.sh\"";
    let setup = World::setup().toml(&toml).file("tools/bin/start", start);
    let stage = Stage::on(setup.file("tools/server.sh", SHELL).start().await).await;
    let runnable = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    fs::set_permissions(stage.world.folder.path().join("tools/bin/start"), runnable).unwrap();
    let response = stage.stateless().await.call("run", json!({"script": "echo Hello"})).await;
    assert_eq!(done(&response), "Hello");
}
