//! Further nodes beside a world's own, and clients whose requests a load balancer sends there.

use sayso_cli::{App, Config};
use url::Url;

use crate::gateway::visit::Visit;
use crate::works::shop::Shop;
use crate::world::{Client, Person, Port, World, fresh_database};

/// Addresses for a server and a gateway, which are not those in their public URLs.
pub struct Inside([Port; 2]);

impl Inside {
    pub fn new() -> Self {
        Self([Port::free(), Port::free()])
    }

    pub fn urls(&self) -> [String; 2] {
        self.0.each_ref().map(|port| format!("http://127.0.0.1:{}", port.number))
    }

    /// `config`, changed to listen here.
    pub fn listening(&self, world: &World, config: &str) -> String {
        let listen = |url: &str| format!("listen = \"{}\"", address(url));
        let [server, gateway] = self.urls();
        let config = config.replace(&listen(&world.issuer), &listen(&server));
        config.replace(&listen(&world.gateway), &listen(&gateway))
    }

    /// Asks for the public URLs, and is connected here.
    pub fn http(&self, world: &World) -> reqwest::Client {
        let public = [&world.issuer, &world.gateway].map(|url| Url::parse(url).unwrap().origin());
        let inside = self.urls();
        let balancer = reqwest::Proxy::custom(move |url| {
            public.iter().position(|it| *it == url.origin()).map(|index| inside[index].clone())
        });
        World::http_builder(None).proxy(balancer).cookie_store(true).build().unwrap()
    }

    pub fn client(&self, world: &World, client: &Client) -> Client {
        let mut here = world.existing_client(&client.id, client.secret.as_deref());
        here.http = self.http(world);
        here
    }

    pub fn person(&self, world: &World, person: &Person) -> Person {
        let mut here = world.browser_for(&person.username, &person.sub);
        here.browser = self.http(world);
        here
    }

    /// As [`Visit::begin`], with everyone connected here.
    pub async fn shop(&self, mut world: World) -> Shop {
        world.http = self.http(&world);
        let person = self.person(&world, &world.person("alice").await);
        let client = world.client(&person).await;
        let token = client.connect(&person, &[]).await.text("access_token").to_owned();
        Shop(Visit { world, person, client, token })
    }

    /// Another node with the world's configuration, database and clock.
    pub async fn node(&self, world: &World) -> App {
        let name = format!("node-{}.toml", self.0[0].number);
        world.write(&name, &self.listening(world, &world.read("sayso.toml")));
        start(world, &name).await
    }
}

pub async fn start(world: &World, name: &str) -> App {
    let config = Config::load(world.folder.path().join(name)).unwrap();
    App::start(config, world.clock.clone()).await.unwrap()
}

pub async fn another_database(name: &str) -> String {
    fresh_database().await.replace("sayso.db", &format!("{name}.db"))
}

/// Rewrites a shop's `sayso.toml` for the server alone, and writes `gateway.toml`. Each has a new
/// database and a master key of its own.
pub async fn split(world: &World, top_level_keys: &str) {
    let (whole, World { issuer, gateway, .. }) = (world.read("sayso.toml"), world);
    let between =
        |first, next| whole.get(whole.find(first).unwrap()..whole.find(next).unwrap()).unwrap();
    let resource = |path| {
        format!(
            "[[resource]]\nid = \"{gateway}{path}\"\nscopes = [\"orders.write\"]\n\
             ledger = \"gateway\"\n"
        )
    };
    let server = [between("[server]", "[gateway]"), &resource(""), &resource("/outlet")].concat();
    let gateway = [between("[gateway]", "[[resource]]"), between("[[api]]", "[server]")].concat();
    for (name, role, tables) in
        [("sayso.toml", "server", server), ("gateway.toml", "gateway", gateway)]
    {
        world.write(&format!("{role}.key"), &sayso_db::MasterKey::generate().unwrap());
        let database = another_database(role).await;
        let head = format!(
            "issuer = \"{issuer}\"\nrole = \"{role}\"\ndatabase = \"{database}\"\n\
             master_key.file = \"{role}.key\"\n{top_level_keys}\n"
        );
        world.write(name, &(head + &tables));
    }
}

/// The shop, with its server in the world and its gateway returned.
pub async fn apart() -> (Shop, App) {
    let mut world = crate::works::upstream::setup("").start().await;
    split(&world, "").await;
    world.restart().await;
    let gateway = start(&world, "gateway.toml").await;
    (Shop(Visit::begin(world).await), gateway)
}

pub fn address(url: &str) -> &str {
    url.split_once("://").unwrap().1
}
