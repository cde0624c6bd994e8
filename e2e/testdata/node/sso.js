// With both TypeScript SDKs, and only the gateway's URL: signs in, calls a tool, and refreshes.
// Usage: node sso.js URL TOOL ADDRESS_OF_BROWSER_JS
import assert from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, tool, browser] = process.argv.slice(2);
const sdks = [
  { Client, StreamableHTTPClientTransport, callback: (params) => params.get("code") },
  { ...v2, callback: (params) => params },
];
for (const sdk of sdks) {
  const kept = { visits: 0 };
  const authProvider = {
    redirectUrl: `${browser}/callback`,
    clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [`${browser}/callback`], grant_types: ["authorization_code", "refresh_token"] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    async redirectToAuthorization(address) {
      kept.visits++;
      const visit = await fetch(`${browser}/visit?${new URLSearchParams({ person: "eli", url: address, press: "Allow and sign in" })}`, { method: "POST" });
      const end = await visit.json();
      assert.ok(end.url?.startsWith(`${browser}/callback`), JSON.stringify(end));
      kept.answer = new URL(end.url).searchParams;
    },
  };
  const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
  const newClient = () => new sdk.Client({ name: "e2e", version: "1" });

  const refused = newTransport();
  await assert.rejects(newClient().connect(refused), /Unauthorized/);
  await refused.finishAuth(sdk.callback(kept.answer));
  const client = newClient();
  await client.connect(newTransport());
  await client.callTool({ name: tool, arguments: {} });

  const first = kept.tokens;
  kept.tokens = { ...first, access_token: "bwa_expired" };
  await client.callTool({ name: tool, arguments: {} });
  assert.notEqual(kept.tokens.refresh_token, first.refresh_token);
  assert.equal(kept.visits, 1);
  await client.close();
}
console.log("all worked");
