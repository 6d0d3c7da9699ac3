// Notifications as others' code receives them: aiosmtpd, `standardwebhooks`, `http_ece` and Chromium.

import assert from "node:assert/strict";
import { createECDH, randomBytes, subtle } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import axe from "axe-core";
import ece from "http_ece";
import { Webhook } from "standardwebhooks";

import { agent } from "./support/agent.js";
import { Person, stopAll } from "./support/browser.js";
import { Program, SAYSO, freePorts, temporaryDirectory } from "./support/programs.js";
import { startMailServer, startReceiver, subscribeOnLoopback } from "./support/receivers.js";

const SECRET = `whsec_${randomBytes(32).toString("base64")}`;
const RESTAURANT = "Café <b>\r\nBcc: eve@example.com";
const [browserKey, auth] = [createECDH("prime256v1"), randomBytes(16)];
browserKey.generateKeys();

let demo, server, mail, receiver, person, booking;

const sayso = (...args) => new Program(SAYSO, [...args, "--config", demo.config]);
const arrival = (path) => server.until(() => receiver.received.find((it) => it.path === path));
const approvalUrl = async () => JSON.parse((await arrival("/hook")).body).data.url;

const mailSettings = ({ port }) => `
  [server.notify.email]
  host = "127.0.0.1"
  port = ${port}
  from = "Sayso <sayso@example.com>"`;

async function startNotifyingDemo() {
  const [directory, [port]] = [temporaryDirectory(), await freePorts()];
  const ready = join(directory, "demo.json");
  const serve = async () => {
    server = new Program(SAYSO, ["demo", "--serve", "--dir", directory, "--port", port]);
    await server.until(() => existsSync(ready));
  };
  await serve();
  demo = JSON.parse(readFileSync(ready, "utf8"));
  server.child.kill();
  await server.ended;
  rmSync(ready, { force: true });

  writeFileSync(join(directory, "hook.key"), SECRET);
  const settings = `
    extra_ca = "${mail.certificate}"
    ${readFileSync(demo.config, "utf8")}
    [server.notify]
    hide_approval_url = true
    ${mailSettings(mail)}
    [server.notify.push]
    contact = "mailto:operator@example.com"
    services = ["${receiver.url}"]
    [[server.notify.webhook]]
    name = "hook"
    url = "${receiver.url}/hook"
    secret = { file = "hook.key" }`;
  writeFileSync(demo.config, settings);
  await serve();
}

function decrypted({ body }) {
  return ece.decrypt(body, { version: "aes128gcm", privateKey: browserKey, authSecret: auth }).toString();
}

before(async () => {
  [mail, receiver] = await Promise.all([startMailServer(), startReceiver()]);
  await startNotifyingDemo();
  await sayso("user", "set", demo.users[0].username, "--email", "alice@example.com").output();

  person = await Person.at(demo.users[0], { viewport: { width: 320, height: 640 }, permissions: ["notifications"] });
  const keys = { p256dh: browserKey.getPublicKey("base64url"), auth: auth.toString("base64url") };
  await person.page.addInitScript(subscribeOnLoopback, { url: receiver.url, keys });
  await person.open(demo.issuer);
  await person.button("Turn on notifications").click();
  await person.page.getByText("Notifications are on here").waitFor();

  const body = { restaurant: RESTAURANT, guests: 4, time: "Friday 19:30" };
  booking = agent(demo, demo.agents[0])("POST", "/reservations", { body });
});
after(stopAll);

test("a webhook verifies with the Standard Webhooks library, and not once changed", async () => {
  const { headers, body } = await arrival("/hook");
  const { type, data } = new Webhook(SECRET).verify(body, headers);
  assert.equal(type, "approval.requested");
  assert.match(data.reason, /Café <b>⟦U\+000D⟧↵Bcc: eve@example\.com/);
  assert.throws(() => new Webhook(SECRET).verify(`${body} `, headers));
});

test("mail arrives over STARTTLS, with request text only in its plain body", async () => {
  const message = await server.until(() => mail.messages()[0]);
  const [head, ...paragraphs] = message.split("\n\n");
  assert.match(head, /^Subject: Approval needed at Corner Shop$/m);
  assert.match(head, /^X-RcptTo: alice@example\.com$/m);
  assert.match(head, /^Content-Type: text\/plain; charset=utf-8$/m);
  assert.doesNotMatch(head, /eve@/);
  assert.match(head, /^Content-Transfer-Encoding: quoted-printable$/m);
  const text = decodeURIComponent(paragraphs.join("\n\n").replaceAll("=\n", "").replaceAll("=", "%"));
  assert.match(text, /Café <b>⟦U\+000D⟧↵Bcc: eve@example\.com/);
  assert.ok(text.includes(`\n${await approvalUrl()}\n`), text);
});

test("a push message decrypts with http_ece, and is signed with the subscribed key", async () => {
  const push = await arrival("/push/1");
  const { body, url } = JSON.parse(decrypted(push));
  assert.match(body, /Café <b>/);
  assert.equal(url, await approvalUrl());
  assert.ok(push.headers.ttl > 0 && push.headers.ttl <= 300);

  const [, signed, claims, signature, key] = push.headers.authorization.match(/^vapid t=([^.]+\.([^.]+))\.(.+), k=(.+)$/);
  assert.equal(key, await person.page.evaluate("localStorage.key64"));
  const bytes = (text) => Buffer.from(text, "base64url");
  const es256 = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const publicKey = await subtle.importKey("raw", bytes(key), es256, false, ["verify"]);
  assert.ok(await subtle.verify(es256, publicKey, bytes(signature), Buffer.from(signed)));
  const { aud, sub } = JSON.parse(bytes(claims));
  assert.deepEqual([aud, sub], [receiver.url, "mailto:operator@example.com"]);
});

test("the service worker covers the issuer, and shows that message", async () => {
  const { page } = person;
  const devtools = await page.context().newCDPSession(page);
  const registrations = [];
  devtools.on("ServiceWorker.workerRegistrationUpdated", (it) => registrations.push(...it.registrations));
  await devtools.send("ServiceWorker.enable");
  const { registrationId, scopeURL } = await server.until(() => registrations[0]);
  assert.equal(scopeURL, `${demo.issuer}/`);

  // Chromium with no display keeps no notification, so this notes what the worker asks for.
  const [worker] = page.context().serviceWorkers();
  await worker.evaluate("void (registration.showNotification = async (...args) => (self.shown = args))");
  const data = decrypted(await arrival("/push/1"));
  await devtools.send("ServiceWorker.deliverPushMessage", { origin: demo.issuer, registrationId, data });
  const [title, options] = await server.until(() => worker.evaluate("self.shown"));
  assert.deepEqual([title, options.data], ["Approval needed at Corner Shop", await approvalUrl()]);
});

test("the agent library waits with no approval URL, and the notified person decides", async () => {
  await person.decide({ approvalUrl }, "Approve");
  assert.match(await booking.output(), /Friday 19:30/);
  assert.match(booking.stderr, /Waiting for approval/);
  assert.doesNotMatch(booking.stderr, /approvals\//);
});

test("after a leaked key, the home page subscribes anew, and it can turn push off", async () => {
  const { page } = person;
  await sayso("key", "rotate", "--leaked", "--purpose", "web push").output();
  const offer = async () => (await page.request.get(`${demo.issuer}/devices`)).json();
  const old = await page.evaluate("localStorage.key64");
  await server.until(async () => (await offer()).key !== old);
  const subscribed = page.waitForResponse((it) => it.url().endsWith("/devices") && it.status() === 204);
  await person.open(demo.issuer);
  await subscribed;
  await sayso("notify", "test", "push", "--user", person.user.username).output();
  assert.equal(JSON.parse(decrypted(await arrival("/push/2"))).title, "A test from Sayso");

  await page.evaluate(axe.source);
  assert.deepEqual((await page.evaluate("axe.run('#push', { preload: false })")).violations, []);
  await person.button("Turn off notifications").click();
  await person.button("Turn on notifications").waitFor();
  assert.deepEqual((await offer()).devices, []);
});

test("`sayso notify test` gives the mail server's own refusal, or the certificate's fault", async () => {
  const strict = await startMailServer(10);
  const settings = readFileSync(demo.config, "utf8").replace(mailSettings(mail), mailSettings(strict));
  const attempt = () => sayso("notify", "test", "email", "--user", person.user.username).output();
  writeFileSync(demo.config, settings);
  await assert.rejects(attempt, /certificate/);
  writeFileSync(demo.config, settings.replace(mail.certificate, strict.certificate));
  await assert.rejects(attempt, /permanent error \(552\)/);
});
