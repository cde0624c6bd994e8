// Lends a browser to tests. POST /visit?person=NAME&url=URL&press=LABEL&press=… answers with the address and the text
// of the page at which that person ends up. Any other path is an empty page, which clients can use as their redirect URI.
// Usage: node browser.js BROWSER [FLAG...]
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";
import { newPerson, press } from "./person.js";

const [executablePath, ...args] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args });
const pages = new Map();

async function visit(params) {
  const name = params.get("person");
  if (!pages.has(name)) pages.set(name, await newPerson(browser, name));
  const page = pages.get(name);
  await page.goto(params.get("url"));
  for (const label of params.getAll("press")) await press(page, label);
  return { url: page.url(), text: await page.locator("body").innerText() };
}

const server = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
  if (pathname !== "/visit") return response.setHeader("Content-Type", "text/html").end("<p>Done");
  response.end(JSON.stringify(await visit(searchParams).catch((error) => ({ error: error.message }))));
}).listen(0, "127.0.0.1");
await once(server, "listening");
console.log(`listening on http://127.0.0.1:${server.address().port}`);
