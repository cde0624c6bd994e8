// An MCP server behind the TypeScript SDK's own authorization server, which approves every login.
// It knows the client "known" with the secret "hush", and prints each refresh and revocation.
// The tool "expire" makes it reject all access tokens so far.
// Usage: node issuer.js REDIRECT_URI with-metadata|without-metadata
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const [redirectURI, metadata] = process.argv.slice(2);
const [accessTokens, refreshTokens] = [new Set(), new Set()];

function issueTokens() {
  const tokens = { access_token: randomUUID(), refresh_token: randomUUID(), token_type: "bearer" };
  accessTokens.add(tokens.access_token);
  refreshTokens.add(tokens.refresh_token);
  return tokens;
}

const provider = Object.assign(new DemoInMemoryAuthProvider(), {
  exchangeAuthorizationCode: issueTokens,
  exchangeRefreshToken(_client, token) {
    if (!refreshTokens.delete(token)) throw new InvalidGrantError("unknown refresh token");
    console.log("refreshed");
    return issueTokens();
  },
  verifyAccessToken(token) {
    if (!accessTokens.has(token)) throw new InvalidTokenError("unknown access token");
    return { token, scopes: [], expiresAt: Infinity };
  },
  revokeToken(_client, { token }) {
    if (refreshTokens.delete(token)) console.log("revoked");
  },
});
await provider.clientsStore.registerClient({ client_id: "known", client_secret: "hush", redirect_uris: [redirectURI] });

const app = createMcpExpressApp();
const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
const url = new URL(`http://127.0.0.1:${listener.address().port}/mcp`);

if (metadata === "without-metadata") app.use("/.well-known", (_request, response) => response.sendStatus(404));
app.use(mcpAuthRouter({ provider, issuerUrl: new URL(url.origin), resourceServerUrl: url }));
app.post("/mcp", requireBearerAuth({ verifier: provider }), async (request, response) => {
  const server = new McpServer({ name: "e2e", version: "1" });
  server.registerTool("expire", {}, () => {
    accessTokens.clear();
    return { content: [] };
  });
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
});
console.log(`listening on ${url}`);
