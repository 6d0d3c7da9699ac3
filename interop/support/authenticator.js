// Chromium's virtual authenticator, which holds passkeys as a phone would.

const devices = new WeakMap();

async function attach(page) {
  const session = await page.context().newCDPSession(page);
  await session.send("WebAuthn.enable");
  const { authenticatorId } = await session.send("WebAuthn.addVirtualAuthenticator", {
    options: {
      protocol: "ctap2",
      transport: "internal",
      hasResidentKey: true,
      hasUserVerification: true,
      isUserVerified: true,
    },
  });
  const send = (method, more) => session.send(`WebAuthn.${method}`, { authenticatorId, ...more });
  return {
    passkeys: async () => (await send("getCredentials")).credentials,
    recognizesOwner: (isUserVerified) => send("setUserVerified", { isUserVerified }),
    wipe: () => send("clearCredentials"),
  };
}

/** Gives the person's browser an authenticator with no passkeys, in place of any that it had. */
export async function newDevice({ page }) {
  const device = devices.get(page) ?? (await attach(page));
  devices.set(page, device);
  await device.wipe();
  await device.recognizesOwner(true);
  return device;
}
