//! A person's review of a tool.

use sayso_protocol::tools::{Survey, Tool};

use super::site::{Site, TOOLS};

async fn offer(site: &Site, definition: &str) {
    let tools =
        Some(vec![Tool { name: "notes__read".into(), definition: definition.into(), rule: None }]);
    let survey = Survey { sub: site.person.sub.clone(), server: "notes".into(), tools };
    sayso_server::admin::note_tools(site.world.db(), &TOOLS.parse().unwrap(), survey)
        .await
        .unwrap();
}

pub async fn write(site: &Site) {
    offer(site, r#"{"annotations": {"readOnlyHint": true}}"#).await;
    let page = site.person.open(&site.world.url("/tools")).await;
    site.person.submit(&page.forms[0], &[]).await.shows("Every tool is reviewed");
    site.keep("tool", "safe");
}

pub async fn read(site: &Site) {
    if site.has_kept("tool") {
        let page = site.person.open(&site.world.url("/tools")).await;
        assert!(
            page.forms[0].values.iter().any(|(_, it)| *it == site.kept("tool"))
                && !page.text.contains("To review")
        );
        offer(site, "{}").await;
        site.person.open(&site.world.url("/tools")).await.shows("Changed").shows("readOnlyHint");
    }
}
