// A company's login: `oidc-provider`, with a page that takes a person's word for who they are.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

import { ROOT, temporaryDirectory } from "./programs.js";

// The library's own development pages load a font from the internet.
const LOGIN_PAGE = `<!doctype html><title>Staff login</title><h1>Staff login</h1>
<form method="post"><label>Staff number <input name="subject"></label>
<button>Continue</button> <button name="cancel">Cancel</button></form>`;

async function interact(provider, request, response) {
  if (request.method === "GET") {
    response.writeHead(200, { "content-type": "text/html" }).end(LOGIN_PAGE);
    return;
  }
  const form = new URLSearchParams(await text(request));
  const result = form.has("cancel")
    ? { error: "access_denied" }
    : { login: { accountId: form.get("subject") } };
  await provider.interactionFinished(request, response, result);
}

/** A company does not ask its staff to consent to its own applications. */
async function grantAll({ oidc: { provider, client, session, params } }) {
  const grant = new provider.Grant({ clientId: client.clientId, accountId: session.accountId });
  grant.addOIDCScope(params.scope);
  await grant.save();
  return grant;
}

export class Company {
  /** The query of each authorization request. */
  requests = [];

  /** `staff` holds each subject's claims, and can be changed between logins. */
  constructor(name, staff) {
    Object.assign(this, { name, staff });
  }

  /**
   * Starts the provider for the Sayso at `sayso`, and gives the manual's configuration for it,
   * which lets in everyone unless `isRestricted`.
   */
  async serve(sayso, isRestricted = false) {
    const server = createServer().unref();
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.issuer = `http://127.0.0.1:${server.address().port}`;
    const secret = randomUUID();
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const provider = new Provider(this.issuer, {
      clients: [
        { client_id: "sayso", client_secret: secret, redirect_uris: [`${sayso}/login/company`] },
      ],
      claims: {
        profile: ["preferred_username"],
        email: ["email", "email_verified"],
        groups: ["groups"],
      },
      findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...this.staff[sub] }) }),
      loadExistingGrant: grantAll,
      features: { devInteractions: { enabled: false } },
      jwks: { keys: [privateKey.export({ format: "jwk" })] },
      cookies: { keys: [randomUUID()] },
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    });
    const serveProtocol = provider.callback();
    server.on("request", (request, response) => {
      const { pathname, searchParams } = new URL(request.url, this.issuer);
      if (pathname === "/auth") {
        this.requests.push(Object.fromEntries(searchParams));
      }
      return pathname.startsWith("/interaction/")
        ? interact(provider, request, response)
        : serveProtocol(request, response);
    });

    const file = join(temporaryDirectory(), "secret");
    writeFileSync(file, secret);
    const manual = readFileSync(join(ROOT, "docs/guides/login.md"), "utf8");
    const [, example] = manual.match(/## Company login.*?```toml(.*?)```/s);
    return example
      .replace("Acme", this.name)
      .replace("https://id.acme.example", this.issuer)
      .replace(/^allow = .*/m, (line) => (isRestricted ? line : 'allow = "everyone"'))
      .replace(/\{ env = .*\}/, `{ file = ${JSON.stringify(file)} }`);
  }

  /** From Sayso's login page. */
  async logIn(person, subject) {
    await person.press(`Log in with ${this.name}`);
    await this.identify(person, subject);
  }

  /** On the provider's own page. */
  async identify(person, subject) {
    await person.page.getByLabel("Staff number").fill(subject);
    await person.press("Continue");
  }
}
