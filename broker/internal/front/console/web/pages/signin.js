import { h } from "../lib/dom.js";
import { field, input } from "../parts/dialog.js";
import { notice } from "../parts/widgets.js";

/**
 * @param {string} problem Why the last token did not do, or empty.
 * @param {(token: string) => void} signIn
 */
export function signInPage(problem, signIn) {
  // The pattern is what a header can carry.
  const token = input("token", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", title: "A token, with no spaces in it" });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    signIn(token.value.trim());
  }
  const hint = ["An admin makes one with ", h("code", {}, "varve token create"), ". It is kept until you close this tab."];
  return h(
    "main",
    { class: "alone" },
    h(
      "form",
      { class: "card", onsubmit },
      h("div", { class: "row" }, h("img", { src: "icon.svg", alt: "", width: 32, height: 32 }), h("h1", {}, "Sign in to Varve")),
      problem && h("div", { role: "alert" }, notice("bad", problem)),
      !isSecureContext && notice("warn", "This connection is not encrypted, so others on the network can read the token."),
      field("Token", token, hint),
      h("button", { type: "submit", class: "primary" }, "Sign in"),
    ),
  );
}
