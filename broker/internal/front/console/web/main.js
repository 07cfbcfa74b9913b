// Signing in, and choosing the page that the address names.

import { call, credentials, Refusal } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { reasonOf } from "./lib/live.js";
import { Target } from "./lib/names.js";
import { overviewPage } from "./pages/overview.js";
import { clusterPoliciesPage } from "./pages/policies.js";
import { signInPage } from "./pages/signin.js";
import { namespacePage, namespacesPage, tenantPage, tenantsPage, topicsPage } from "./pages/spaces.js";
import { topicPage } from "./pages/topic.js";
import { toasts } from "./parts/dialog.js";
import { heading } from "./parts/frame.js";
import { failure } from "./parts/widgets.js";
import { applyTheme, markSection, topBar } from "./shell.js";

/** @typedef {(visit: import("./parts/frame.js").Visit) => import("./lib/dom.js").Child | Promise<import("./lib/dom.js").Child>} Page */

/**
 * An address is its first part, so many names, and perhaps a tab. Those with most names come first.
 * @type {[first: string, names: number, section: string, page: Page][]}
 */
const pages = [
  ["persistent", 3, "topics", topicPage],
  ["non-persistent", 3, "topics", topicPage],
  ["namespaces", 2, "namespaces", namespacePage],
  ["tenants", 1, "tenants", tenantPage],
  ["topics", 0, "topics", topicsPage],
  ["namespaces", 0, "namespaces", namespacesPage],
  ["tenants", 0, "tenants", tenantsPage],
  ["cluster", 0, "cluster", clusterPoliciesPage],
  ["", 0, "", overviewPage],
];

const main = h("main");
/** @type {Api.Session | undefined} */
let session;
let visiting = new AbortController();

function leave() {
  visiting.abort();
  visiting = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {Event} [moved] */
async function visit(moved) {
  if (!session) return;
  leave();
  const { signal } = visiting;
  const [, path = "", query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const tab = document.activeElement?.closest(".tabs") && document.activeElement.textContent;
  let content;
  main.replaceChildren(h("div", { class: "loading", role: "status" }, h("span", { class: "unseen" }, "Loading")));
  try {
    const [first, ...rest] = path.split("/").map(decodeURIComponent);
    const [, names, section, page] = pages.find(([name, names]) => name === first && rest.length >= names) ?? [];
    // A name of only dots would lead to another route.
    if (!page || rest.slice(0, names).some((name) => /^\.{0,2}$/.test(name))) throw new Refusal(404, "The console has no page at this address.");
    const [tenant, namespace, topic] = rest.slice(0, names);
    markSection(section ?? "");
    content = await page({
      session,
      target: new Target(tenant, namespace, topic, topic && first),
      tab: rest[names ?? 0] ?? "",
      query: new URLSearchParams(query),
      signal,
    });
  } catch (error) {
    const status = error instanceof Refusal ? error.status : 0;
    content = [
      heading(status === 404 ? "Not found" : "Not available"),
      h(
        "div",
        { class: "card" },
        failure(reasonOf(error), status, () => visit()),
      ),
    ];
  }
  if (signal.aborted) return;
  main.replaceChildren(h("div", { class: "stack" }, content));
  document.title = `${main.querySelector("h1")?.textContent} · ${session.cluster} · Varve`;
  if (!moved) return;
  /** @type {HTMLElement | null} */
  const focus = main.querySelector(tab ? ".tabs [aria-current]" : "h1");
  focus?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {string} problem */
function askForToken(problem) {
  leave();
  session = undefined;
  credentials.forget();
  toasts.replaceChildren();
  document.title = "Sign in · Varve";
  document.body.replaceChildren(
    signInPage(problem, (token) => {
      credentials.keep(token);
      start();
    }),
  );
  document.querySelector("input")?.focus();
}

async function start() {
  try {
    session = /** @type {Api.Session} */ (await call("GET", "/varve/session"));
    document.body.replaceChildren(
      topBar(session, () => askForToken("")),
      main,
      toasts,
    );
    visit();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) askForToken(credentials.has() ? error.message : "");
    else document.body.replaceChildren(h("main", { class: "alone" }, h("div", { class: "card" }, failure(reasonOf(error), 0, start))));
  }
}

credentials.onRefused = (reason) => session && askForToken(`You have been signed out: ${reason}`);
addEventListener("hashchange", visit);
applyTheme();
start();
