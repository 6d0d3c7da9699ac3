//! The real PgBouncer in front of a test's database. It also serves to present other certificates.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use tokio::net::{TcpListener, TcpStream};

use crate::place::{Place, eventually};

const NOBODY: u32 = 65534;

pub struct PgBouncer {
    child: Child,
    pub url: String,
}

impl PgBouncer {
    /// `settings` may name files in the place's folder.
    pub async fn start(place: &Place, settings: &str) -> Self {
        let target: tokio_postgres::Config = place.location.parse().unwrap();
        let password = str::from_utf8(target.get_password().unwrap()).unwrap();
        let (port, name) = (target.get_ports()[0], target.get_dbname().unwrap());
        let own = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
        let config = format!(
            "[databases]\nsayso = host=127.0.0.1 port={port} dbname={name} user=postgres password={password}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\n{settings}\n",
            own.port()
        );
        let folder = place.folder.path();
        fs::write(folder.join("pgbouncer.ini"), config).unwrap();
        let log = folder.join("pgbouncer.log");
        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(folder).stderr(File::create(&log).unwrap());
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        // It refuses to run as root.
        if folder.metadata().unwrap().uid() == 0 {
            let files = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
            for path in files.chain([folder.to_owned()]) {
                fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        let child = command.spawn().expect("this test needs pgbouncer");
        let mut started = Self { child, url: format!("postgres://postgres@{own}/sayso") };
        eventually(async || {
            let has_ended = started.child.try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", fs::read_to_string(&log).unwrap());
            TcpStream::connect(own).await.is_ok()
        })
        .await;
        started
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
