// An OAuth client that we did not write, over TLS.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import * as oauth from "openid-client";

import { Person, stopAll } from "./support/browser.js";
import { startDemo } from "./support/demo.js";
import { beginCodeFlow, discover, register } from "./support/oauth.js";
import { Program, SAYSO, temporaryDirectory } from "./support/programs.js";

let demo, client, person;

before(async () => {
  demo = await startDemo();
  const [{ client_id, client_secret }] = demo.agents;
  client = await discover(demo, client_id, oauth.ClientSecretBasic(client_secret));
  person = await Person.at(demo.user);
});
after(stopAll);

async function connect(button = "Approve") {
  const flow = await beginCodeFlow(client, demo.resource);
  await person.open(flow.url);
  await person.press(button);
  return flow.finish(person.page.url());
}

async function listProducts({ access_token }, options) {
  const request = [new URL("/products", demo.resource), "GET", undefined, undefined, options];
  const response = await oauth.fetchProtectedResource(client, access_token, ...request);
  assert.equal(response.status, 200);
  assert.ok((await response.json()).some((product) => product.sku === "laptop"));
}

async function listProductsAsItself(clientId, authentication) {
  const itself = await discover(demo, clientId, authentication);
  await listProducts(await oauth.clientCredentialsGrant(itself, { resource: demo.resource }));
}

async function isActive(token) {
  return (await oauth.tokenIntrospection(client, token)).active;
}

test("discovery finds an https issuer with PKCE and the iss parameter", () => {
  const metadata = client.serverMetadata();
  assert.match(metadata.issuer, /^https:/);
  assert.ok(metadata.supportsPKCE("S256"));
  assert.ok(metadata.authorization_response_iss_parameter_supported);
});

test("the code flow gives a token that the gateway accepts", async () => {
  await listProducts(await connect());
});

test("a client that registers itself gets a token once the person consents", async () => {
  const flow = await beginCodeFlow(await register(demo), demo.resource);
  await person.open(flow.url);
  assert.match(await person.page.getByRole("main").innerText(), /Unverified 127\.0\.0\.1/);
  await person.press("Approve");
  await listProducts(await flow.finish(person.page.url()));
});

test("declining the consent reaches the client as access_denied", async () => {
  await assert.rejects(connect("Deny"), { error: "access_denied" });
});

test("a refresh gives a working token and retires the old refresh token", async () => {
  const first = await connect();
  const second = await oauth.refreshTokenGrant(client, first.refresh_token);
  await listProducts(second);
  assert.equal(await isActive(second.refresh_token), true);
  assert.equal(await isActive(first.refresh_token), false);
});

test("introspection names the person, the agent, the resource and the scope", async () => {
  const found = await oauth.tokenIntrospection(client, (await connect()).access_token);
  assert.deepEqual(
    [found.active, found.sub, found.client_id, found.aud, found.scope],
    [true, demo.user.sub, demo.agents[0].client_id, demo.resource, "ai-agent-minimal"],
  );
});

test("revoking an access token leaves its refresh token", async () => {
  const tokens = await connect();
  await oauth.tokenRevocation(client, tokens.access_token);
  assert.equal(await isActive(tokens.access_token), false);
  assert.equal(await isActive(tokens.refresh_token), true);
});

test("revoking a refresh token ends its access token too", async () => {
  const tokens = await connect();
  await oauth.tokenRevocation(client, tokens.refresh_token);
  assert.equal(await isActive(tokens.access_token), false);
  await assert.rejects(oauth.refreshTokenGrant(client, tokens.refresh_token), {
    error: "invalid_grant",
  });
});

for (const algorithm of ["ES256", "EdDSA", "PS256"]) {
  test(`a token that is bound to an ${algorithm} key by DPoP is useless without it`, async () => {
    const handle = async () => oauth.getDPoPHandle(client, await oauth.randomDPoPKeyPair(algorithm));
    const [own, other] = [{ DPoP: await handle() }, { DPoP: await handle() }];
    const tokens = await oauth.clientCredentialsGrant(client, { resource: demo.resource }, own);
    assert.equal(tokens.token_type, "dpop");
    const { cnf } = await oauth.tokenIntrospection(client, tokens.access_token);
    assert.equal(cnf.jkt, await own.DPoP.calculateThumbprint());

    await listProducts(tokens, own);
    for (const thief of [other, {}]) {
      await assert.rejects(listProducts(tokens, thief), { status: 401 });
    }
  });
}

test("client credentials work with the secret in the body", async () => {
  const [{ client_id, client_secret }] = demo.agents;
  await listProductsAsItself(client_id, oauth.ClientSecretPost(client_secret));
});

test("client credentials work with private_key_jwt", async () => {
  const algorithm = { name: "ECDSA", namedCurve: "P-256" };
  const pair = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const jwks = join(temporaryDirectory(), "jwks.json");
  const keys = [await crypto.subtle.exportKey("jwk", pair.publicKey)];
  writeFileSync(jwks, JSON.stringify({ keys }));
  const add = ["client", "add", "Keyed", "--jwks", jwks, "--json", "--config", demo.config];
  const { client_id } = await new Program(SAYSO, add).json();

  await listProductsAsItself(client_id, oauth.PrivateKeyJwt(pair.privateKey));
});
