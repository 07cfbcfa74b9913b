import assert from "node:assert/strict";
import { scene, tokenOf } from "../browser.js";

scene("signing in takes a token, and keeps the address that was asked for", { role: "" }, async (tab) => {
  const { page } = tab;
  await page.goto(tab.origin);
  await tab.see("Sign in to Varve");
  await tab.go("tenants");
  await page.getByLabel("Token").fill("not.a.token");
  await page.keyboard.press("Enter");
  await tab.see("Authentication failed");
  await tab.inspect("sign-in");
  await page.keyboard.insertText(` ${tokenOf("admin")} `);
  await page.keyboard.press("Enter");
  await tab.see("globex");
  await page.reload();
  await tab.see("globex");
  assert.deepEqual(await page.context().cookies(), []);
  await tab.press("Sign out");
  await page.reload();
  await tab.see("Sign in to Varve");
});

scene("a token that stops being good leads back to signing in", {}, async (tab) => {
  await tab.go("topics");
  await tab.see("orders");
  await tab.page.evaluate(() => sessionStorage.setItem("varve-token", "no.longer.good"));
  await tab.page.getByRole("link", { name: "Tenants" }).click();
  await tab.see("You have been signed out");
});

scene("a tenant's admin sees only its own", { role: "boss" }, async (tab) => {
  const answers = [];
  tab.page.on("response", (response) => response.url().includes("/console/") || answers.push(response.text().catch(() => "")));
  for (const [address, own] of [
    ["topics", "orders"],
    ["namespaces", "acme/shared"],
    ["tenants", "acme"],
    ["", "Your namespaces"],
    ["persistent/acme/shop/orders", "bookie 3"],
  ]) {
    await tab.go(address);
    await tab.see(own);
  }
  assert.doesNotMatch((await Promise.all(answers)).join(), new RegExp(`globex|${process.env.LOST_BOOKIE}`));
  await tab.go("persistent/globex/fleet/positions");
  await tab.see("You may not see this");
  await tab.inspect("forbidden");
});

scene("a role with one grant sees one topic, and is told what it may not do", { role: "clerk" }, async (tab) => {
  await tab.go("topics");
  await tab.see("1–1 of 1");
  await tab.page.getByRole("link", { name: "payments" }).click();
  await tab.press("Publish a message");
  await tab.press("Publish", tab.dialog);
  await tab.see("may not produce", tab.dialog);
  assert.equal(await tab.page.getByRole("button", { name: "Offload" }).count(), 0);
});

scene("a role with none sees an empty console", { role: "nobody" }, async (tab) => {
  await tab.go("");
  await tab.see("No subscription is behind");
  await tab.see("There is none in which your role has been granted anything");
  await tab.inspect("empty");
});

scene("the content policy lets no text become markup", {}, async (tab, faults) => {
  await tab.go("tenants");
  await assert.rejects(
    tab.page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>")),
    /TrustedHTML/,
  );
  await tab.page.close();
  faults.length = 0;
});
