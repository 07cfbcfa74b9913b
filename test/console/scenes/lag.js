import assert from "node:assert/strict";
import { scene } from "../browser.js";

scene("the overview says who is behind and why, and leads to the topic", {}, async (tab) => {
  const { page } = tab;
  await tab.go("");
  await tab.see("Healthy. 2 brokers and 3 of 3 bookies are up");
  await tab.see(/^\d{3}\/s$/, page.getByRole("figure", { name: "Messages" }).locator("strong"));
  await tab.see(/^[\d.]+ ms$/, page.getByRole("figure", { name: "Time to confirm" }).locator("strong"));
  await tab.see(/held, .* free/, tab.part("Bookies"));
  await tab.see("Nothing to repair");
  await tab.part("Geo links").getByRole("row", { name: "west flowing" }).waitFor();
  const behind = tab.part("Subscriptions that are behind");
  await behind.getByRole("row", { name: /^archive .* Stuck It has no consumer/ }).waitFor();
  await behind.getByRole("row", { name: /^analytics .* Behind It gets \d+\/s while \d+\/s are published/ }).waitFor();
  await behind.getByRole("row", { name: /^billing .* Stuck Consumer "billing-1" has no permits/ }).waitFor();
  await tab.inspect("overview");
  await behind.getByRole("button", { name: /Show \d+ more/ }).click();
  await behind.getByRole("link", { name: "maps" }).waitFor();
  assert.equal(await behind.getByText("fulfilment").count(), 0);

  await behind.getByRole("link", { name: "billing", exact: true }).click();
  await tab.see("its receive queue is full", tab.subscription("billing"));
  await tab.subscription("billing").getByRole("cell", { name: "billing-1" }).waitFor();
  await tab.see(/Caught up|Keeping up/, tab.subscription("fulfilment"));
  await tab.see("checkout", tab.part("Producers"));
  await page.getByRole("img", { name: /^S3 has [1-9]/ }).waitFor();
  const place = async (name) =>
    (
      await page
        .getByRole("img", { name: new RegExp(`^${name} is`) })
        .locator(".pin")
        .boundingBox()
    ).x;
  assert.ok((await place("archive")) < (await place("analytics")) && (await place("analytics")) < (await place("fulfilment")));
  await tab.inspect("topic");
});

scene("a partitioned topic adds up its partitions, and has a picture of each", {}, async (tab) => {
  await tab.go("persistent/acme/shop/payments");
  await tab.see("It has no consumer", tab.subscription("ledger-sync"));
  await tab.part("Partitions").getByRole("link", { name: "payments-partition-3" }).waitFor();
  await Promise.all([tab.page.waitForResponse(/payments-partition-2\/layout/), tab.page.getByLabel("Partition", { exact: true }).fill("2")]);
  await tab.inspect("partitioned");
});
