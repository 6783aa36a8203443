import { post, route } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { may } from "../lib/session.js";
import { empty, heading, notice, when } from "../parts/basics.js";
import { ask, button } from "../parts/controls.js";
import { paged, table } from "../parts/lists.js";

export default async function deadLetters({ signal }) {
  const news = h("div.report", { role: "status" });
  const retry = (letter) =>
    ask({
      title: "Send this input again?",
      content: h(
        "p",
        "The same bytes go to ",
        h("code", letter.topic),
        ". If the cause remains, they come back as a new dead letter.",
      ),
      verb: "Send again",
      async action() {
        await post(route`/dead-letters/${letter.id}/retry`);
        fill(
          news,
          notice(
            "good",
            `Dead letter ${letter.id} was sent again`,
            h("p", "It stays in this list, as a record."),
          ),
        );
      },
    });
  const columns = {
    Cause: (letter) => h("div", h("code", letter.reason), h("p.text.muted", letter.detail)),
    Goal: (letter) => letter.goal_id && h("code", letter.goal_id),
    From: (letter) =>
      h(
        "div",
        letter.topic,
        h(
          "p.muted",
          `Partition ${letter.partition}, offset ${letter.offset}, ${count(letter.size, "byte")}`,
        ),
      ),
    When: (letter) => when(letter.at),
    ...(may("administer") && { Action: (letter) => button("Retry", () => retry(letter)) }),
  };
  return [
    heading("Dead letters", "Inputs that Remit could not use. They started nothing."),
    news,
    await paged({
      signal,
      path: "/dead-letters",
      every: 5000,
      show: (letters) => table("Dead letters", letters, columns),
      none: empty("check", "No dead letters", "Every input so far could be used."),
    }),
  ];
}
