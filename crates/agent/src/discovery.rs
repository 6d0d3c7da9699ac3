//! Which resource a URL belongs to (RFC 9728).

use sayso_protocol::metadata::ResourceMetadata;
use sayso_protocol::{Identifier, text};
use url::Url;

use crate::Error;
use crate::server::Server;

/// The most specific of `resources` that covers `url`.
pub(crate) fn innermost<'a>(
    resources: impl Iterator<Item = &'a Identifier>,
    url: &Url,
) -> Option<&'a Identifier> {
    resources.filter(|it| it.covers(url)).max_by_key(|it| it.canonical().len())
}

/// The resource of `url`, from the `resource_metadata` that its 401 named.
pub(crate) async fn resource_of(
    server: &Server,
    url: &Url,
    resource_metadata: &str,
) -> Result<Identifier, Error> {
    let origin = url.origin().ascii_serialization();
    let location = server.transport.endpoint("resource_metadata", Some(resource_metadata))?;
    if location.origin() != url.origin() {
        let other = location.origin().ascii_serialization();
        let why = format!("{origin} names metadata on another origin, {other}");
        return Err(Error::Untrusted(why));
    }
    let metadata: ResourceMetadata =
        server.transport.fetch("the resource's metadata", location).await?;
    if !metadata.resource.covers(url) {
        return Err(Error::Untrusted(format!(
            "{origin} wants a token for {}, which this request is not for",
            text::quoted(metadata.resource.as_str(), 200)
        )));
    }
    if !metadata.authorization_servers.iter().flatten().any(|listed| server.issuer.is(listed)) {
        return Err(Error::Untrusted(format!(
            "{origin} does not list {}, the only authorization server that this agent uses",
            server.issuer
        )));
    }
    Ok(metadata.resource)
}
