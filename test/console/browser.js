// One browser for a file's tests, and a fresh tab for each. TestConsoleInABrowser starts the cluster.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const brokers = process.env.BROKERS.split(",");
export const tokenOf = (role) => process.env[`TOKEN_${role}`];

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

export async function api(method, path, body) {
  const response = await fetch(`http://${brokers[0]}${path}?relay=true`, { method, body, headers: { Authorization: `Bearer ${tokenOf("admin")}` } });
  const text = await response.text();
  return { status: response.status, json: text.startsWith("{") || text.startsWith("[") ? JSON.parse(text) : undefined };
}

class Tab {
  constructor(page, broker) {
    this.page = page;
    this.origin = `http://${broker}`;
  }

  go(address) {
    return this.page.goto(`${this.origin}/console/#/${address}`);
  }

  see(text, within = this.page) {
    return within.getByText(text).first().waitFor();
  }

  press(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  part(name) {
    return this.page.getByRole("region", { name, exact: true });
  }

  get dialog() {
    return this.page.getByRole("dialog");
  }

  subscription(name) {
    return this.page.getByRole("article", { name, exact: true });
  }

  /** Holds what is shown to axe's rules, in light and dark, and keeps pictures of it if that was asked for. */
  async inspect(name) {
    await this.page.locator("[aria-busy]:visible").first().waitFor({ state: "detached" });
    await this.page.evaluate(`window.axe || (() => { ${axe.source} })(); 0`);
    for (const colorScheme of ["light", "dark"]) {
      await this.page.emulateMedia({ colorScheme });
      const { violations } = await this.page.evaluate(
        (runOnly) =>
          window.axe.run({ exclude: ["tbody tr:nth-child(n+8)", ".message:nth-child(n+8)"] }, { runOnly, preload: false, resultTypes: ["violations"] }),
        colorScheme === "dark" ? ["color-contrast"] : ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"],
      );
      assert.deepEqual(
        violations.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
        [],
      );
      if (process.env.SCREENSHOTS)
        await this.page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: !(await this.dialog.count()) });
    }
    await this.page.emulateMedia({ colorScheme: "light" });
    assert.ok(await this.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than the window`);
  }
}

/** A scene fails if a script does, if the content policy refuses anything, or if the page asks anything of another origin. */
export function scene(name, { role = "admin", broker = brokers[0], viewport = { width: 1360, height: 860 } }, play) {
  if (!new RegExp(process.env.SCENES ?? "").test(name)) return;
  test(name, async () => {
    const context = await browser.newContext({ viewport, timezoneId: "Asia/Kolkata" });
    context.setDefaultTimeout(30_000);
    const tab = new Tab(await context.newPage(), broker);
    const faults = [];
    tab.page.on("pageerror", (error) => faults.push(error.stack));
    tab.page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
    tab.page.on("console", (message) => /Content.Security|Trusted/i.test(message.text()) && faults.push(message.text()));
    tab.page.on("request", (request) => request.url().startsWith(`${tab.origin}/`) || faults.push(request.url()));
    if (role) await context.addInitScript((token) => sessionStorage.setItem("varve-token", token), tokenOf(role));
    try {
      await play(tab, faults);
      assert.deepEqual(faults, []);
    } catch (error) {
      error.message += `\n${faults.join("\n")}\nThe page says:\n${(await tab.page.locator("body").innerText()).slice(0, 1500)}`;
      throw error;
    } finally {
      await context.close();
    }
  });
}
