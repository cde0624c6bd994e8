// A company's OpenID Connect provider, with one ordinary client and no registration. Its refresh tokens work once.
// Anyone can sign in with any password. POST /leave/NAME removes a person, and GET /secrets lists what it has issued.
// Usage: node provider.js REDIRECT_URI
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const groups = { ada: ["platform"], vera: ["support"], sam: ["sales"] };
const [left, secrets] = [new Set(), ["secret-at-the-provider"]];
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [{ client_id: "breakwater", client_secret: secrets[0], redirect_uris: [process.argv[2]], grant_types: ["authorization_code", "refresh_token"] }],
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  cookies: { keys: ["for-tests"] },
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  features: { registration: { enabled: false } },
  rotateRefreshToken: true,
  findAccount(_context, sub) {
    if (left.has(sub)) return undefined;
    return { accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: groups[sub] ?? ["engineers"] }) };
  },
});
provider.on("grant.success", ({ body }) => secrets.push(...[body.access_token, body.id_token, body.refresh_token].filter(Boolean)));

const serveProvider = provider.callback();
server.on("request", (request, response) => {
  if (request.url === "/secrets") return response.end(JSON.stringify(secrets));
  if (!request.url.startsWith("/leave/")) return serveProvider(request, response);
  left.add(request.url.slice("/leave/".length));
  response.end();
});
console.log(`listening on ${issuer}`);
