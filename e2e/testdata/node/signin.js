// Signs in to the gateway with both TypeScript SDKs, and lists its tools. The issuer takes any code.
// Usage: node signin.js URL CLIENT_ID ISSUER
import assert from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, clientID, issuer] = process.argv.slice(2);
const sdks = [
  { Client, StreamableHTTPClientTransport, callback: "code" },
  { ...v2, callback: new URLSearchParams({ code: "code", iss: issuer }) },
];
for (const sdk of sdks) {
  const kept = {};
  const authProvider = {
    redirectUrl: new URL("/unused", url).href,
    clientMetadata: {},
    clientInformation: () => ({ client_id: clientID }),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    redirectToAuthorization: (address) => (kept.resource = address.searchParams.get("resource")),
  };
  const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
  const newClient = () => new sdk.Client({ name: "e2e", version: "1" });

  const refused = newTransport();
  await assert.rejects(newClient().connect(refused), /Unauthorized/);
  assert.equal(kept.resource, url);
  await refused.finishAuth(sdk.callback);
  const client = newClient();
  await client.connect(newTransport());
  await client.listTools();
  await client.close();
}
console.log("all worked");
