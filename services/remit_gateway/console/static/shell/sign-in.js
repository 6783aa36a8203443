import { h } from "../lib/dom.js";
import { signIn } from "../lib/session.js";
import { problemNotice } from "../parts/basics.js";
import { field, form, submit } from "../parts/controls.js";

export const brand = () =>
  h("span.brand", h("img", { src: "/console/icon.svg", alt: "" }), "Remit");

export function signInForm(error, signedIn) {
  const key = h("input", {
    name: "key",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const hint = [
    "From ",
    h("code", "remit keys create"),
    ". On the local stack, open the link that ",
    h("code", "remit sign-in"),
    " prints.",
  ];
  return h(
    "main.alone",
    brand(),
    form(
      "form.card",
      (values) => signIn(values.key.trim()).then(signedIn),
      h("h1", "Sign in"),
      error && problemNotice(error, error.title ?? "You are not signed in"),
      field("API key or token", key, hint),
      submit("Sign in"),
    ),
  );
}
