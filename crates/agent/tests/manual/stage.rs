// Included by the examples in the documentation: a real server, and a shop behind its gateway.
// A review policy plays the person, and approves everything.

const CONFIG: &str = r#"
issuer = "$issuer"
database = "sayso.db"
master_key = { file = "master.key" }
server.policy = "policy.cedar"

[[api]]
resource = "$shop"
name = "Corner Shop"
upstream = "$upstream"
scope."reservations.write" = { title = "Book tables", description = "Book in your name." }

[[api.route]]
match = "POST /reservations"
ask = { scope = "reservations.write", reason = "Book a table at {body.restaurant}" }

[[api.route]]
match = "POST /orders"
only = ["body.sku"]
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.amount = { price = "899", quantity = "{body.quantity}", currency = "USD" }
"#;

struct Stage {
    issuer: String,
    shop: String,
    client_id: String,
    secret: String,
    _running: (sayso_cli::App, tempfile::TempDir),
}

impl Stage {
    async fn start() -> anyhow::Result<Self> {
        use sayso_server::admin::{self, Credential, NewClient, Registration};

        let listen = || tokio::net::TcpListener::bind("127.0.0.1:0");
        let sockets = [listen().await?, listen().await?, listen().await?];
        let url = |socket: &tokio::net::TcpListener| socket.local_addr().map(|it| format!("http://{it}"));
        let [issuer, shop, upstream] = [url(&sockets[0])?, url(&sockets[1])?, url(&sockets[2])?];
        let [for_server, for_gateway, for_upstream] = sockets;
        let sell = axum::Router::new().fallback(async || axum::http::StatusCode::CREATED);
        tokio::spawn(axum::serve(for_upstream, sell).into_future());

        let folder = tempfile::tempdir()?;
        let write = |name, text: &str| std::fs::write(folder.path().join(name), text);
        let config = CONFIG.replace("$issuer", &issuer).replace("$shop", &shop);
        write("sayso.toml", &config.replace("$upstream", &upstream))?;
        write("master.key", &sayso_db::MasterKey::generate()?)?;
        write("policy.cedar", r#"@id("all") @approve permit (principal, action, resource);"#)?;
        let config = sayso_cli::Config::load(folder.path().join("sayso.toml"))?;
        drop((for_server, for_gateway));
        let app = sayso_cli::App::start(config, sayso_db::Clock::default()).await?;

        admin::add_person(app.db(), &admin::Party::Operator, "alice", "a long password").await?;
        let client = NewClient {
            owner: Some("alice".to_owned()),
            credential: Credential::Secret,
            registration: Registration::named("Concierge"),
        };
        let (client_id, secret) = admin::add_client(app.db(), &admin::Party::Operator, client).await?;
        let secret = secret.unwrap_or_default();
        Ok(Self { issuer, shop, client_id, secret, _running: (app, folder) })
    }
}
