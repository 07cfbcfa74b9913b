import assert from "node:assert/strict";
import { api, brokers, scene } from "../browser.js";

const shop = "/admin/v2/persistent/acme/shop";
const backlog = async (topic, subscription) => (await api("GET", `${shop}/${topic}/stats`)).json.subscriptions[subscription].msgBacklogInMessages;

scene("what is created can be deleted, once that has said what will go", { broker: brokers[1] }, async (tab) => {
  const { page } = tab;
  async function create(what, name, more = async () => {}) {
    await tab.press(`Create a ${what}`);
    await tab.dialog.getByLabel("Name", { exact: true }).fill(name);
    await more();
    await tab.press("Create", tab.dialog);
    await tab.see(`Created ${what}`);
  }
  await tab.go("tenants");
  await create("tenant", "initech");
  await tab.see("No namespaces yet");
  await create("namespace", "reports");
  await tab.see("No topics yet");
  await create("topic", "tps", () => tab.dialog.getByLabel("Partitions").fill("2"));
  await tab.see("No subscription");
  await tab.inspect("new-topic");
  await create("subscription", "printer");
  await tab.see("Caught up", tab.subscription("printer"));
  await api("POST", "/admin/v2/persistent/initech/reports/tps/messages", '{"payload":"aGk="}');

  await tab.go("tenants/initech");
  await tab.press("Delete");
  await tab.see("Deletes 1 namespace, 1 topic, 1 subscription.");
  await tab.see("Drops 1 unacknowledged message");
  const confirm = tab.dialog.getByRole("button", { name: "Delete" });
  assert.equal(await confirm.isDisabled(), true);
  await page.getByLabel("Type initech to confirm").fill("initech");
  await tab.inspect("delete");
  await confirm.click();
  await tab.see("Deleted tenant initech");
  assert.equal((await api("GET", "/admin/v2/tenants/initech")).status, 404);
});

scene("a subscription and a topic are deleted, and cancelling deletes nothing", { role: "boss" }, async (tab) => {
  await tab.go("persistent/acme/shop/drafts");
  await tab.press("Delete audit");
  await tab.see("Drops 20 unacknowledged messages");
  await tab.press("Cancel");
  assert.equal(await backlog("drafts", "audit"), 20);
  await tab.press("Delete audit");
  await tab.press("Delete", tab.dialog);
  await tab.see("No subscription");
  await tab.press("Delete");
  await tab.see("Removes 20 messages");
  await tab.page.getByLabel("to confirm").fill("drafts");
  await tab.press("Delete", tab.dialog);
  await tab.see("Deleted topic acme/shop/drafts");
  assert.equal((await api("GET", `${shop}/drafts/stats`)).status, 404);
});

scene("a skip and a rewind say what they will do, and can be undone", {}, async (tab) => {
  const { page } = tab;
  await tab.go("persistent/acme/shop/returns");
  await tab.press("Skip audit");
  await page.getByLabel("Entries", { exact: true }).fill("7");
  await tab.see("Drops 7 unacknowledged messages");
  await tab.inspect("skip");
  await tab.press("Skip", tab.dialog);
  await tab.see("Skipped messages");
  assert.equal(await backlog("returns", "audit"), 13);

  await tab.press("Skip audit");
  await page.getByLabel("What is older than a time").check();
  await tab.see("Takes nothing");
  await tab.press("Skip", tab.dialog);
  await tab.dialog.waitFor({ state: "detached" });
  assert.equal(await backlog("returns", "audit"), 13);

  await tab.press("Rewind audit");
  await tab.see("Delivers 7 acknowledged messages again");
  await tab.press("Rewind", tab.dialog);
  await tab.see("Moved audit to");
  assert.equal(await backlog("returns", "audit"), 20);
  await tab.press("Undo");
  await tab.press("Undo", tab.dialog);
  await tab.see("Undone");
  assert.equal(await backlog("returns", "audit"), 13);
});

scene("dead letters are redriven", {}, async (tab) => {
  await tab.go("persistent/acme/shop/emails");
  await tab.press("Redrive send");
  await tab.see("acme/shop/emails-dead", tab.dialog);
  await tab.press("Redrive", tab.dialog);
  await tab.see("Returned 3 dead letters to send");
  assert.equal(await backlog("emails", "send"), 3);
});

scene("a topic is offloaded, and its picture shows that", {}, async (tab) => {
  await tab.go("persistent/acme/shop/history");
  await tab.page.getByRole("img", { name: "S3 has 0 ledgers" }).waitFor();
  await tab.press("Offload");
  await tab.press("Offload", tab.dialog);
  await tab.page.getByRole("img", { name: "S3 has 1 ledger" }).waitFor();
});

scene("policies say where they come from, and a change says what it would take", {}, async (tab) => {
  const { page } = tab;
  const row = (name) => page.getByRole("row", { name });
  await tab.go("persistent/acme/shop/invoices/policies");
  await row(/^ttl .* 7d namespace acme\/shop/).waitFor();
  await row(/^max-producers .* 500 the cluster/).waitFor();
  await row(/^dedup .* off the broker's/).waitFor();
  await tab.press("Edit ttl");
  await page.getByLabel("Value").fill("soon");
  await tab.see(/soon/, tab.dialog);
  await page.getByLabel("Value").fill("1s");
  await tab.see("Drops 20 unacknowledged messages");
  await page.getByLabel("Value").fill("30d");
  await tab.see("Takes nothing that is stored now");
  await tab.press("Set", tab.dialog);
  await row(/^ttl .* 30d set here in place of 7d/).waitFor();
  await tab.inspect("policies");
  await tab.press("Inherit ttl");
  await tab.see("It will be 7d, from namespace acme/shop");
  await tab.press("Inherit", tab.dialog);
  await row(/^ttl .* 7d namespace acme\/shop/).waitFor();
  assert.equal(await backlog("invoices", "audit"), 20);

  await tab.go("cluster");
  await page.getByLabel("Search policies").fill("max-producers");
  await tab.press("Edit max-producers");
  await page.getByLabel("Value").fill("many");
  await tab.press("Set", tab.dialog);
  await tab.see(/many/, tab.dialog.getByRole("alert"));
});
