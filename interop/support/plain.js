// An agent and a person in plain HTTP, where a client library or a browser would be in the way.

import assert from "node:assert/strict";

/** Reads a whole response. `json` is there if the body is JSON. */
export async function send(url, options) {
  const response = await fetch(url, { redirect: "manual", ...options });
  const { status, headers } = response;
  const text = await response.text();
  const isJson = headers.get("content-type")?.includes("json");
  return { status, headers, text, json: isJson ? JSON.parse(text) : undefined };
}

export function expect(status, answer) {
  assert.equal(answer.status, status, answer.text);
  return answer.json;
}

export class PlainAgent {
  constructor({ issuer, resource }, client) {
    Object.assign(this, { issuer, resource, client });
  }

  get basic() {
    return `Basic ${btoa(`${this.client.client_id}:${this.client.client_secret}`)}`;
  }

  post(path, form) {
    const headers = { authorization: this.basic };
    return send(this.issuer + path, { method: "POST", headers, body: new URLSearchParams(form) });
  }

  grant(form) {
    const base = { grant_type: "client_credentials", resource: this.resource };
    return this.post("/token", { ...base, ...form });
  }

  askFor(...instances) {
    return this.grant({ authorization_details: JSON.stringify(instances) });
  }

  async work(instance, person) {
    await person.decide(expect(400, await this.askFor(instance)).interaction_uri, "approve");
    return expect(200, await this.askFor(instance));
  }

  narrow(tokens, instance) {
    return this.grant({
      grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
      subject_token: tokens.access_token,
      subject_token_type: "urn:ietf:params:oauth:token-type:access_token",
      authorization_details: JSON.stringify([instance]),
    });
  }

  /** A `body` that is not yet text is sent as JSON. */
  call(tokens, method, path, body) {
    return send(this.resource + path, {
      method,
      headers: {
        authorization: `Bearer ${tokens.access_token}`,
        ...(body && { "content-type": "application/json" }),
      },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
  }

  submit(challenge) {
    return this.post("/agent/authorize", {
      grant_type: "urn:ietf:params:oauth:grant-type:agent_authorization",
      scope_challenge: challenge,
    });
  }

  /** Asks for the step that `refusal` challenges. */
  async step(refusal) {
    expect(403, refusal);
    const [, challenge] = refusal.headers.get("www-authenticate").match(/challenge="(.*?)"/);
    return expect(200, await this.submit(challenge));
  }
}

export class PlainPerson {
  #cookie = "";

  constructor(issuer, user) {
    Object.assign(this, { issuer, user });
  }

  async open(url, options) {
    const answer = await send(url, { ...options, headers: { cookie: this.#cookie } });
    this.#cookie = answer.headers.get("set-cookie")?.split(";")[0] ?? this.#cookie;
    return answer;
  }

  async submit(url, fields) {
    const page = await this.open(url);
    expect(200, page);
    const [, csrf] = page.text.match(/name="csrf" value="(.*?)"/);
    return this.open(url, { method: "POST", body: new URLSearchParams({ csrf, ...fields }) });
  }

  async logIn() {
    this.#cookie = "";
    expect(303, await this.submit(`${this.issuer}/login`, this.user));
  }

  /** Gives the URL to which the browser is sent next. */
  async decide(url, decision) {
    const answer = await this.submit(url, { decision });
    expect(303, answer);
    return new URL(answer.headers.get("location"), url);
  }
}
