// The messages that a team's members, or an agent and its delegates, have posted to each other.

import { fill, h } from "../lib/dom.js";
import { allOf } from "../lib/format.js";
import { card } from "../parts/basics.js";
import { text } from "../parts/values.js";

export function teamChat(story) {
  const element = h("div.stack");
  const list = h("ol.posts", { tabindex: 0, "aria-label": "Messages" });
  function update() {
    const posts = story.own.filter(({ type }) => type === "MessagePosted");
    if (posts.length > 0 && !element.hasChildNodes()) fill(element, card("Team chat", list));
    for (const { data } of posts.slice(list.children.length)) list.append(post(data));
  }
  return { element, update };
}

function post({ sender, audience, text: said }) {
  return h(
    "li",
    h("span.row", h("strong", sender), audience.length > 0 && h("small", `to ${allOf(audience)}`)),
    text(said),
  );
}
