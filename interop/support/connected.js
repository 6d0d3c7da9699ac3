// An agent that knows only OAuth, which a person connects by the code flow.

import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import { PlainAgent, expect } from "./plain.js";

/** Adds an agent, has `person` consent to it in the browser, and gives its access token. */
export async function connect({ issuer, resource }, addAgent, person) {
  const callback = createServer((_, response) => response.end("Connected"));
  await once(callback.unref().listen(0, "127.0.0.1"), "listening");
  const redirect = `http://127.0.0.1:${callback.address().port}/callback`;
  const client = await addAgent("Assistant", "--redirect-uri", redirect);
  const verifier = randomBytes(32).toString("base64url");
  const query = new URLSearchParams({
    response_type: "code",
    client_id: client.client_id,
    resource,
    code_challenge: createHash("sha256").update(verifier).digest("base64url"),
    code_challenge_method: "S256",
  });
  await person.open(`${issuer}/authorize?${query}`);
  await person.linkAccount?.();
  await person.press("Approve");
  await person.page.waitForURL(`${redirect}?*`);
  const answer = await new PlainAgent({ issuer, resource }, client).post("/token", {
    grant_type: "authorization_code",
    code: new URL(person.page.url()).searchParams.get("code"),
    code_verifier: verifier,
  });
  return expect(200, answer).access_token;
}
