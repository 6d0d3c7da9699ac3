// `openid-client`, trusting the demo's CA and no other.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

import * as oauth from "openid-client";
import { Agent, fetch } from "undici";

function trusting(ca) {
  const dispatcher = new Agent({ connect: { ca: readFileSync(ca) } });
  return {
    algorithm: "oauth2",
    [oauth.customFetch]: (url, options) => fetch(url, { ...options, dispatcher }),
  };
}

export function discover({ issuer, ca }, clientId, authentication) {
  return oauth.discovery(new URL(issuer), clientId, undefined, authentication, trusting(ca));
}

/** A public client on this machine, which registers itself. */
export function register({ issuer, ca }) {
  const metadata = {
    client_name: "Code Editor",
    redirect_uris: ["http://127.0.0.1/callback"],
    token_endpoint_auth_method: "none",
  };
  return oauth.dynamicClientRegistration(new URL(issuer), metadata, oauth.None(), trusting(ca));
}

/** Starts a code flow. `finish` takes the URL at which the browser came back. */
export async function beginCodeFlow(client, resource) {
  const callback = createServer((_, response) => {
    response.writeHead(200, { connection: "close" }).end("Back");
  });
  await once(callback.unref().listen(0, "127.0.0.1"), "listening");
  const pkceCodeVerifier = oauth.randomPKCECodeVerifier();
  const expectedState = oauth.randomState();
  const url = oauth.buildAuthorizationUrl(client, {
    redirect_uri: `http://127.0.0.1:${callback.address().port}/callback`,
    scope: "ai-agent-minimal",
    resource,
    state: expectedState,
    code_challenge: await oauth.calculatePKCECodeChallenge(pkceCodeVerifier),
    code_challenge_method: "S256",
  });
  const checks = { pkceCodeVerifier, expectedState };
  return {
    url: url.href,
    finish: (back) => oauth.authorizationCodeGrant(client, new URL(back), checks, { resource }),
  };
}
