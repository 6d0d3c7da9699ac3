//! Opening the approval page for the person.

use std::env;
use std::process::Command;
use std::time::Duration;

use url::Url;

/// `webbrowser` would run these in the caller's terminal.
const TEXT_BROWSERS: &[&str] =
    &["curl", "elinks", "eww", "links", "links2", "lynx", "netrik", "retawq", "w3m"];

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a browser was launched.
pub(super) async fn open(url: Url) -> bool {
    let launch = tokio::task::spawn_blocking(move || {
        has_graphical_browser() && webbrowser::open(url.as_str()).is_ok()
    });
    matches!(tokio::time::timeout(LAUNCH_TIMEOUT, launch).await, Ok(Ok(true)))
}

fn has_graphical_browser() -> bool {
    if cfg!(any(windows, target_os = "macos")) {
        return true;
    }
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let has_desktop = || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].map(variable);
    let choice = variable("BROWSER")
        .or_else(|| has_desktop().iter().any(Option::is_some).then(desktop_default));
    choice.is_some_and(|choice| {
        !choice.split([':', ' ', '/', '.']).any(|word| TEXT_BROWSERS.contains(&word))
    })
}

/// Such as `firefox.desktop`; empty if the desktop does not say.
fn desktop_default() -> String {
    let output = Command::new("xdg-settings").args(["get", "default-web-browser"]).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}
