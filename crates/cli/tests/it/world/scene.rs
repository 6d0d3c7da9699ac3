//! The usual cast: a person, and an agent that she owns.

use serde_json::{Value, json};

use super::{Client, Person, Reply, Setup, World};

pub struct Scene {
    pub world: World,
    pub alice: Person,
    pub client: Client,
}

/// A request for approval that the server accepted.
pub struct Asked {
    pub code: String,
    pub page: String,
}

impl Setup {
    pub async fn scene(self) -> Scene {
        let world = self.start().await;
        let alice = world.person("alice").await;
        Scene { client: world.client(&alice).await, world, alice }
    }
}

impl Scene {
    pub async fn start() -> Self {
        World::setup().scene().await
    }

    /// Submits a challenge from the foreign resource, with `changes` to its claims.
    pub async fn submit(&self, changes: Value) -> Reply {
        self.client.ask(&self.world.foreign.challenge(&self.client, changes), &[]).await
    }

    pub async fn ask_with(&self, changes: Value) -> Asked {
        self.submit(changes).await.into()
    }

    pub async fn ask(&self) -> Asked {
        self.ask_with(json!({})).await
    }

    pub async fn approved(&self) -> Asked {
        let asked = self.ask().await;
        self.alice.approve(&asked.page).await.shows("Approved");
        asked
    }
}

impl From<Reply> for Asked {
    #[track_caller]
    fn from(reply: Reply) -> Self {
        let text = |member| reply.text(member).to_owned();
        Self { code: text("request_code"), page: text("user_approval_endpoint") }
    }
}
