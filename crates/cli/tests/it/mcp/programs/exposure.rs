//! Settings that would hand a program what is Sayso's.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::shell;

#[tokio::test]
async fn an_argument_or_a_variable_that_exposes_saysos_files_stops_check_and_serve() {
    let outside = TempDir::new().unwrap();
    let token = outside.path().join("token");
    fs::write(&token, "sesame").unwrap();
    let mut stage =
        shell(", 'ARGUMENT'", &format!("env.TOKEN = {{ file = {token:?} }}\n#KEY")).await;
    stage.world.stop().await;
    let (world, folder) = (&stage.world, stage.world.folder.path());
    fs::create_dir(folder.join("files")).unwrap();
    symlink("..", folder.join("link")).unwrap();
    let valid = fs::read_to_string(world.config()).unwrap();
    let check = async |old: &str, new: &str| {
        world.write("sayso.toml", &valid.replace(old, new));
        world.sayso(&["check"]).await
    };

    for argument in ["files", ".", "missing", "", "--root=", "https://a.example/", "a / b"] {
        assert_eq!(check("ARGUMENT", argument).await.code, Some(0), "{argument}");
    }
    let [own, others] = [folder, outside.path()].map(|it| it.to_str().unwrap());
    let (option, volume) = (format!("--root={own}"), format!("{own}:/data"));
    let relative = ["..", "files/..", "link", "master.key", "./sayso.toml", "--db=sayso.toml"];
    let people = format!("{own}/program-data/someone");
    for argument in relative.into_iter().chain(["/", own, others, &option, &volume, &people]) {
        let checked = check("ARGUMENT", argument).await;
        assert_eq!(checked.code, Some(1), "{argument}");
        for words in ["sayso.toml:", "which is Sayso's own", "name a folder that"] {
            assert!(checked.stderr.contains(words), "{argument}: {checked:?}");
        }
    }
    for key in [
        &format!("env.ROOT = {own:?}"),
        "env.A = 'master.key'",
        "env.A = { file = 'master.key' }",
        "readable = ['.']",
        "writable = ['..']",
    ] {
        assert!(check("#KEY", key).await.stderr.contains("would give agents"), "{key}");
    }
    for command in [&["serve"][..], &["import", "mcp", "--api", "Notebook"]] {
        assert!(world.sayso(command).await.stderr.contains("would give agents"), "{command:?}");
    }
    world.write("sayso.toml", &valid);
    let more = format!("{}/more", world.gateway);
    let imported = world.sayso(&["import", "mcp", "--resource", &more, "--", "sh", others]).await;
    assert!(imported.stderr.contains("would give agents"), "{imported:?}");
}
