// What a person does in a browser, for the scripts that sign in.

// newPerson returns a page in a profile of its own. Its requests name the person, for an issuer that has no login form.
export async function newPerson(browser, name, options = {}) {
  const context = await browser.newContext({ extraHTTPHeaders: { "X-Person": name }, ...options });
  context.setDefaultTimeout(20_000);
  return Object.assign(await context.newPage(), { person: name });
}

// press clicks a button or a link, and then goes through whichever of provider.js's pages come up.
export async function press(page, label) {
  const click = async (locator) => {
    await Promise.all([page.waitForEvent("load"), locator.first().click()]);
  };
  await click(page.getByRole("button", { name: label, exact: true }).or(page.getByRole("link", { name: label, exact: true })));
  while (new URL(page.url()).pathname.startsWith("/interaction/")) {
    if (await page.locator("[name=login]").count()) {
      await page.locator("[name=login]").fill(page.person);
      await page.locator("[name=password]").fill("any");
    }
    await click(page.locator("[type=submit]"));
  }
}
