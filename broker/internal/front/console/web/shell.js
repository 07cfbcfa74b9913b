// The bar at the top of every page.

import { credentials } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { input } from "./parts/dialog.js";
import { button } from "./parts/widgets.js";

const themeKey = "varve-theme";

/** The theme follows the system's until one is chosen. */
export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(themeKey) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(themeKey) ?? system) !== system) localStorage.removeItem(themeKey);
  else localStorage.setItem(themeKey, system === "dark" ? "light" : "dark");
  applyTheme();
}

function topicFinder() {
  const text = input("topic", { type: "search", id: "find-topic", placeholder: "Find a topic   /", "aria-label": "Find a topic", "aria-keyshortcuts": "/" });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    location.hash = `#/topics?${new URLSearchParams({ search: text.value })}`;
    text.value = "";
  }
  return h("form", { role: "search", onsubmit }, text);
}

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  document.getElementById("find-topic")?.focus();
});

/**
 * @param {Api.Session} session
 * @param {() => void} signOut
 */
export function topBar({ cluster, version, role, superuser }, signOut) {
  const link = (/** @type {string} */ section, /** @type {string} */ label) => h("a", { href: `#/${section}`, "data-section": section }, label);
  return h(
    "header",
    { class: "top" },
    button("Skip to the content", () => document.querySelector("h1")?.focus(), { class: "skip" }),
    h(
      "a",
      { class: "brand", href: "#/", title: `Varve ${version}` },
      h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }),
      "Varve",
      h("span", { class: "badge plain" }, cluster),
    ),
    h(
      "nav",
      { "aria-label": "Main" },
      link("", "Overview"),
      link("topics", "Topics"),
      link("namespaces", "Namespaces"),
      link("tenants", "Tenants"),
      superuser && link("cluster", "Policies"),
    ),
    topicFinder(),
    button("◐", switchTheme, { class: "bare", "aria-label": "Switch between light and dark", title: "Switch between light and dark" }),
    role && [h("span", { class: "quiet name" }, role), button(credentials.has() ? "Sign out" : "Sign in", signOut)],
  );
}

/** @param {string} section */
export function markSection(section) {
  for (const link of document.querySelectorAll("[data-section]")) link.ariaCurrent = link.getAttribute("data-section") === section ? "page" : null;
}
