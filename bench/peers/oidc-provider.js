// oidc-provider with its in-memory store. Usage: node oidc-provider.js PORT
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  clients: [
    {
      client_id: "agent",
      client_secret: "secret",
      grant_types: ["client_credentials", "urn:openid:params:grant-type:ciba"],
      response_types: [],
      redirect_uris: [],
      backchannel_token_delivery_mode: "poll",
      id_token_signed_response_alg: "ES256",
    },
  ],
  ttl: { AccessToken: 3600, BackchannelAuthenticationRequest: 300, ClientCredentials: 3600, Grant: 3600, IdToken: 3600 },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    // A request that names a resource gets a JWT. Any other gets an opaque token, which alone can be introspected.
    resourceIndicators: {
      getResourceServerInfo: () => ({ scope: "read", accessTokenFormat: "jwt", jwt: { sign: { alg: "ES256" } } }),
    },
    ciba: {
      enabled: true,
      processLoginHint: (_, hint) => hint,
      validateRequestContext() {},
      verifyUserCode() {},
      async triggerAuthenticationDevice(_, request, account, client) {
        const grant = new provider.Grant({ accountId: account.accountId, clientId: client.clientId });
        grant.addOIDCScope("openid");
        await grant.save();
        await provider.backchannelResult(request, grant);
      },
    },
  },
});
provider.listen(port, "127.0.0.1");
