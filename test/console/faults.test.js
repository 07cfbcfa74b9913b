// What is tried once a bookie has been stopped.

import { scene } from "./browser.js";

scene("a bookie that is down is on the overview, and in a topic's picture", {}, async (tab) => {
  await tab.go("");
  await tab.see(`at ${process.env.LOST_BOOKIE} is down`);
  await tab
    .part("Bookies")
    .getByRole("row", { name: new RegExp(`${process.env.LOST_BOOKIE} .* down`) })
    .waitFor();
  await tab.see("lack a copy", tab.part("Repairs"));
  await tab.inspect("overview-in-trouble");
  await tab.go("persistent/acme/shop/invoices");
  await tab.see(`${process.env.LOST_BOOKIE} (down)`);
});

scene("a page says that it is loading, and keeps what it had while the broker cannot be reached", {}, async (tab) => {
  const held = [];
  await tab.page.route(/\/varve\/topics/, (route) => held.push(route));
  await Promise.all([tab.page.waitForRequest(/\/varve\/topics/), tab.go("topics")]);
  await tab.page.getByText("Loading").waitFor({ state: "attached" });
  await tab.page.unrouteAll();
  await tab.see("orders");
  await tab.page.context().setOffline(true);
  await tab.see(/This is as of .* cannot be reached/);
  await tab.see("orders");
  await tab.page.getByRole("link", { name: "Tenants" }).click();
  await tab.see("This cannot be shown");
  await tab.inspect("unreachable");
  await tab.page.context().setOffline(false);
  await tab.press("Try again");
  await tab.see("globex");
});
