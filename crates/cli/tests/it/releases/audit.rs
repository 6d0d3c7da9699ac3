//! Release 0.1 stored each audit entry in words, with no detail beside them.

use super::database::Engine;
use super::{load, released};

#[tokio::test]
async fn the_audit_entries_of_release_0_1_read_as_they_did() {
    let mut site = load(&released("0.1"), Engine::Sqlite).await;
    let stored = rusqlite::Connection::open(site.world.folder.path().join("sayso.db")).unwrap();
    // The set has a budget, but no renewal of it. This is what 0.1 wrote for one.
    let renew = r#"INSERT INTO audit
            (id, created_at, kind, event, actor, principal, client_id, subject, summary)
        SELECT 'renewal', audit.created_at + 1, 'ending', 'work.withdrawn', actor, audit.principal,
            audit.client_id, instances.id, 'Replaced by a renewal: ' || summary
        FROM audit JOIN approvals USING (id) JOIN instances ON evidence_ref = audit.id
        WHERE request LIKE '%"kind":"budget"}'"#;
    assert_eq!(stored.execute(renew, []), Ok(1));
    let all = "SELECT id, event, summary FROM audit ORDER BY created_at, id";
    let mut query = stored.prepare(all).unwrap();
    let rows = query.query_map([], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?])).unwrap();
    let written: Vec<[String; 3]> = rows.map(Result::unwrap).collect();

    site.world.restart().await;
    let listed = site.world.audit(&[]).await;
    let listed = listed
        .iter()
        .map(|it| ["entry_id", "event", "summary"].map(|name| it[name].as_str().unwrap()));
    assert_eq!(written, Vec::from_iter(listed));

    let (mut history, mut query) = (String::new(), Some(String::new()));
    while let Some(place) = query {
        let page = site.person.visit(&site.world.url(&format!("/history{place}"))).await;
        history += &page.text;
        let older = page.html.split_once("/history?before=").and_then(|(_, it)| it.split_once('"'));
        query = older.map(|(before, _)| format!("?before={before}"));
    }
    for deed in ["You gave a budget", "You renewed a budget, replacing this one"] {
        assert_eq!(history.matches(deed).count(), 1, "{deed}: {history}");
    }
    assert!(history.contains("You approved a work") && !history.contains("Replaced by"));
}
