import assert from "node:assert/strict";
import { scene } from "../browser.js";

scene("tenants lead to namespaces, and those to topics, which are searched and paged", {}, async (tab) => {
  const { page } = tab;
  await tab.go("tenants");
  await page.getByRole("row", { name: "globex 1 121" }).waitFor();
  await tab.inspect("tenants");
  await page.getByRole("link", { name: "globex" }).click();
  await page.getByRole("link", { name: "globex/fleet" }).click();
  await tab.see("1–50 of 121");
  await tab.press("Next");
  await tab.see("51–100 of 121");
  await page.keyboard.press("Enter");
  await tab.see("101–121 of 121");
  await page.reload();
  await tab.see("truck-119");
  await page.getByLabel("Search topics").fill("TRUCK-11");
  await tab.see("1–10 of 10");
  await page.getByLabel("Search topics").fill("lorry");
  await tab.see("No topics match");
  await tab.go("namespaces/acme/shop");
  await page.getByRole("row", { name: /^payments 4 partitions [\d.]+\/s/ }).waitFor();
  assert.equal(await page.getByText("payments-partition").count(), 0);
  await tab.inspect("topics");
});

scene("it works by keyboard, and a refresh leaves the focus where it is", {}, async (tab) => {
  const { page } = tab;
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  async function tabTo(name) {
    for (let presses = 0; (await focused()) !== name; presses++) {
      assert.ok(presses < 40, `Tab does not lead to ${name}`);
      await page.keyboard.press("Tab");
    }
  }
  await tab.go("tenants");
  await tab.see("globex");
  await page.keyboard.press("/");
  await page.keyboard.type("shop/orders\n");
  await tab.see("1–1 of 1");
  await tabTo("acme/shop/orders");
  await page.keyboard.press("Enter");
  await tab.subscription("archive").waitFor();
  await tabTo("Skip archive");
  await page.waitForResponse(/\/stats/);
  await page.keyboard.press("Enter");
  await tab.see("Skip messages of archive");
  await page.keyboard.press("Escape");
  await tab.dialog.waitFor({ state: "detached" });
  assert.equal(await focused(), "Skip archive");
});

scene("the theme follows the system until one is chosen", {}, async (tab) => {
  const isDark = () => tab.page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  await tab.go("tenants");
  assert.equal(await isDark(), false);
  await tab.page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await tab.press("Switch between light and dark");
  await tab.page.reload();
  assert.equal(await isDark(), false);
});

scene("what does not exist says so", {}, async (tab) => {
  for (const [address, reason] of [
    ["persistent/acme/shop/none", "none does not exist"],
    ["namespaces/acme/none", "amespace acme/none does not exist"],
    ["nowhere", "no page at this address"],
  ]) {
    await tab.go(address);
    await tab.see(reason);
  }
});

scene("it fits a phone", { viewport: { width: 390, height: 800 } }, async (tab) => {
  await tab.go("persistent/acme/shop/orders");
  await tab.subscription("billing").waitFor();
  await tab.inspect("phone");
});

scene("a standalone server asks for no token, and a topic that stores nothing has its pages", { role: "", broker: process.env.STANDALONE }, async (tab) => {
  await tab.page.goto(tab.origin);
  await tab.see("This is a standalone server");
  await tab.see(/held, .* free/, tab.part("Bookies"));
  await tab.see("No other cluster is linked");
  await tab.inspect("standalone");
  await fetch(`${tab.origin}/admin/v2/non-persistent/public/default/ticks`, { method: "PUT" });
  await tab.go("topics");
  await tab.page.getByRole("link", { name: "ticks" }).click();
  await tab.see("No producer is attached");
  await tab.page.getByRole("link", { name: "Messages" }).click();
  await tab.see("This topic stores nothing");
  await tab.page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name: "Policies" }).click();
  await tab.page.getByRole("button", { name: "Edit max-producers" }).waitFor();
  await tab.press("Delete");
  await tab.page.getByLabel("to confirm").fill("ticks");
  await tab.press("Delete", tab.dialog);
  await tab.see("No topics yet");
});
