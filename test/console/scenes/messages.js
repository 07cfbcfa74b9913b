import assert from "node:assert/strict";
import { brokers, scene } from "../browser.js";

const first = (tab) => tab.page.locator(".message").first();

scene("the tail is live and decoded by the schema, and a search finds by key and by time", {}, async (tab) => {
  const { page } = tab;
  await tab.go("persistent/acme/shop/orders/messages");
  const newest = await first(tab).textContent();
  await page.waitForFunction((before) => document.querySelector(".message").textContent !== before, newest);
  await tab.press("Pause");
  await first(tab).locator("summary").click();
  await tab.see("decoded by its schema");
  await tab.see("region");
  await tab.inspect("tail");

  // The first order is in S3 by now.
  await page.getByLabel("Key", { exact: true }).fill("ada");
  await tab.press("Find");
  await tab.see("50 messages so far");
  assert.match(await first(tab).innerText(), /"id":1152921504606846977,"customer":"ada"/);
  assert.deepEqual(new Set(await page.locator(".message-key").allInnerTexts()), new Set(["ada"]));
  await first(tab).locator("summary").click();
  await tab.see('"id": 1152921504606846977');
  await tab.press("Find more");
  await tab.see("100 messages so far");

  const times = await page.locator(".message summary span:first-child").allInnerTexts();
  await page.getByLabel("From").fill(times[70]);
  await page.keyboard.press("Enter");
  await tab.see(`from ${times[70]} on`);
  assert.equal(await first(tab).locator("span").first().innerText(), times[70]);
  await page.getByLabel("From").fill("yesterday");
  await page.keyboard.press("Enter");
  await tab.see("“yesterday” is no time");
});

scene("the tail of a partitioned topic has every partition", {}, async (tab) => {
  await tab.go("persistent/acme/shop/payments/messages");
  for (const partition of [0, 1, 2, 3]) await tab.see(new RegExp(`^p${partition} \\d+:\\d+`));
});

scene("names, properties and payloads are text, and binary is hex", {}, async (tab) => {
  const { page } = tab;
  const name = "<img src=x onerror=alert(1)>?#%25";
  await tab.go("namespaces/acme/shop");
  await page.getByRole("link", { name }).click();
  await page.getByRole("heading", { name }).waitFor();
  await tab.subscription("a/b+c %2F<b>").getByText("1 consumer").click();
  await tab.see("<script>alert(2)</script>");
  await tab.press("Skip a/b+c %2F<b>");
  await tab.see("Drops 1 unacknowledged message");
  await tab.press("Skip", tab.dialog);
  await tab.see("Skipped messages of a/b+c %2F<b>");
  await page.getByRole("link", { name: "Messages" }).click();
  await page.getByText("00 ff 50 4e 47 1b 5b 32 4a").click();
  await page.getByText("<i>\\u202ekey").click();
  for (const text of ["..PNG.[2J", "<script>alert(3)</script>", "<a href=x>"]) await tab.see(text);
  assert.equal(await page.locator("main :is(img, script, b, i, u)").count(), 0);
  await tab.inspect("odd-messages");
});

// One of the two owns the topic, and the other has to pass each call on.
for (const broker of brokers) {
  scene(`a message that is published through ${broker} appears`, { broker }, async (tab) => {
    const { page } = tab;
    await tab.go("persistent/globex/fleet/truck-000/messages");
    await tab.press("Publish a message");
    await page.getByLabel("Payload", { exact: true }).fill(`grüße from ${broker}`);
    await tab.dialog.getByLabel("Key").fill("greeting");
    await page.getByLabel("Properties").fill("sum=1+1=2");
    if (broker === brokers[0]) await tab.inspect("publish");
    await tab.press("Publish", tab.dialog);
    await tab.see(/Published message \d+:\d+/);
    await page.getByText(`grüße from ${broker}`).click();
    await tab.see("1+1=2");
  });
}

scene("a message that its topic's consumers could not decode is refused", {}, async (tab) => {
  await tab.go("persistent/acme/shop/orders");
  await tab.press("Publish a message");
  await tab.page.getByLabel("Payload", { exact: true }).fill("hello");
  await tab.press("Publish", tab.dialog);
  await tab.see("does not fit version 0 of the topic's AVRO schema");
  await tab.page.getByLabel("Payload", { exact: true }).fill("02 02 61 02 62");
  await tab.page.getByLabel("written in hex").check();
  await tab.dialog.getByLabel("Key").fill("by hand");
  await tab.press("Publish", tab.dialog);
  await tab.see("Published message");
  await tab.go("persistent/acme/shop/orders/messages?key=by+hand");
  await tab.see('{"id":1,"customer":"a","item":"b"}');
});
