//! Mistakes in the configuration of an MCP server.

use std::fs;

use sayso_cli::Config;

use crate::world::World;

#[tokio::test]
async fn the_manuals_examples_are_valid() {
    let manual = include_str!("../../../../../docs/guides/mcp.md");
    let examples = manual.split("```toml").skip(1).filter_map(|it| it.split("```").next());
    let program = toml::Value::from(env!("CARGO_BIN_EXE_sayso")).to_string();
    let api = String::from_iter(examples).replace("\"mcp-server-filesystem\"", &program);
    let world = World::start().await;
    fs::write(world.config(), fs::read_to_string(world.config()).unwrap() + &api).unwrap();
    let checked = world.sayso(&["check"]).await;
    assert!(checked.stdout.contains("(Files), MCP rules: 6"), "{checked:?}");
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_fix() {
    let world = World::start().await;
    let valid = fs::read_to_string(world.config()).unwrap();
    let http = "upstream = \"http://127.0.0.1:3000\"\n";
    let server = |keys: &str| format!("mcp = true\n{http}{keys}");
    let tool = |keys: &str| server(&format!("[[api.tool]]\nmatch = \"a\"\n{keys}"));
    let asking =
        |keys: &str| tool(&format!("ask = {{ scope = \"mcp.call\", reason = \"A\" }}\n{keys}"));
    let beyond = |keys: &str| {
        let ask = r#"ask = { scope = "mcp.call", reason = "A", beyond_budget = true }"#;
        tool(&format!(
            "{ask}\n[api.tool.bounded]\ntype = \"transaction_authority\"\naction = \"buy\"\n{keys}"
        ))
    };
    let priced = r#"amount = { price = "{args.usd}", currency = "USD" }"#;
    let named = r#"facts.operation = "shop.{args.verb}""#;
    for (keys, words) in [
        ("mcp = true".to_owned(), "add `upstream`"),
        (server("command = [\"sh\"]"), "not both"),
        ("command = [\"sh\"]".to_owned(), "add `mcp = true`"),
        ("mcp = true\ncommand = []".to_owned(), "list the program"),
        ("mcp = true\ncommand = [\"npx -y server\"]".to_owned(), "list each argument apart"),
        (server("idle = 5"), "needs a `command`"),
        (server("hold = 26"), "from 0 to 25"),
        (server("origins = [\"https://app.example/\"]"), "no final slash"),
        (server("[[api.route]]\nmatch = \"GET /\"\nsafe = true"), "use [[api.tool]]"),
        (server("[[api.tool]]\nmatch = \"*_file\"\nsafe = true"), "its start and then `*`"),
        (format!("{http}[[api.tool]]\nmatch = \"a\"\nsafe = true"), "add `mcp = true`"),
        (
            format!("{http}[[api.route]]\nmatch = \"GET /\"\nerror_is_refusal = true"),
            "for MCP servers",
        ),
        (tool(""), "`hidden = true`"),
        (tool("safe = true\nhidden = true"), "takes only `match` and `hidden`"),
        (tool("safe = true\n[[api.tool]]\nmatch = \"a\"\nhidden = true"), "the same `match`"),
        (tool("ask = { scope = \"mcp.call\", reason = \"{body.a}\" }"), "one of args, caller"),
        (tool("ask = { scope = \"mcp.call\", reason = \"A\", above = \"1 USD\" }"), "an `amount`"),
        (asking("lookup.item = \"/items/{args.id}\""), "a lookup is a call"),
        (asking("headers = [\"If-Match\"]"), "for HTTP routes"),
        (asking("error_is_refusal = true"), "needs `bounded`"),
        (beyond(priced), "needs this rule's `operation`"),
        (beyond(named), "needs this rule's `amount`"),
        (
            beyond(&format!("{priced}\n{named}\nrequired_fields = [\"merchant\"]")),
            "rule's `merchant`",
        ),
    ] {
        let api = format!("[[api]]\nresource = \"{}\"\nname = \"Notes\"\n{keys}", world.gateway);
        fs::write(world.config(), format!("{valid}{api}")).unwrap();
        let error = Config::load(world.config()).err().map(|it| it.to_string()).unwrap_or_default();
        assert!(error.contains(words) && error.contains("sayso.toml:"), "{keys}: {error}");
    }
}
