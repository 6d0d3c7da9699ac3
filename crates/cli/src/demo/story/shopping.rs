//! The agent spends inside its work: freely, then with approval, then not at all.

use anyhow::{Result, ensure};
use sayso_agent::Work;

use super::scene::{Scene, say};

pub async fn tell(scene: &mut Scene, work: &Work) -> Result<()> {
    scene.chapter("The agent goes shopping")?;
    scene.buy(work, "mouse").await?;
    say("It buys a mouse for 25 USD. That is inside the bounds, so Alice is not asked.")?;

    say("It orders a laptop. That fits too, but the shop wants a yes for anything above 200 USD.")?;
    scene.step(work.send(scene.order("laptop")), "/orders", "899.00 USD").await?;
    scene.expect_orders(&["mouse", "laptop"]).await?;
    say("Alice approves, and the laptop is bought. Its price came from the shop, not the agent.")?;

    let denial = scene.overspend(work, "laptop", 76).await?;
    ensure!(
        denial.profile_uri().is_some() && !denial.suggested().is_empty(),
        "the refusal came with no guidance"
    );
    say(
        "It orders a second laptop. Sayso refuses without troubling Alice, and tells the agent why:",
    )?;
    say(format!("    {}", denial.description()))?;
    say("The refusal also says what bounds would allow it, should the agent want to ask for them.")
}
