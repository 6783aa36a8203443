// Calls to /v1. The session is a cookie that scripts cannot read, so no secret is kept here.

import { queryText } from "./address.js";

/** The gateway's refusal, or the lack of an answer, which has status 0. */
export class Problem extends Error {
  constructor({ status, code, detail, remedy }) {
    super(detail);
    Object.assign(this, { status, code, remedy });
  }
}

/** Fires "signed-out" when the gateway no longer knows the session. */
export const gateway = new EventTarget();

/** Sent with every call. */
export const headers = {};

/** A template whose values are ids: route`/tasks/${id}`. */
export const route = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

const unreachable = () =>
  new Problem({
    status: 0,
    code: "unreachable",
    detail: "The gateway did not answer.",
    remedy: "Check the connection, and try again.",
  });

async function call(method, path, { query, body, signal }) {
  const options = {
    method,
    signal,
    headers: { ...headers, ...(body && { "content-type": "application/json" }) },
    body: body && JSON.stringify(body),
  };
  const response = await answered(fetch(`/v1${path}${queryText(query)}`, options));
  if (response.ok) return response;
  if (response.status === 401 && path !== "/session")
    gateway.dispatchEvent(new Event("signed-out"));
  const problem = await answered(response.json()); // A proxy's error page counts as no answer.
  throw problem.code ? new Problem(problem) : unreachable();
}

function answered(promise) {
  return promise.catch((error) => {
    throw error.name === "AbortError" ? error : unreachable();
  });
}

const read = (response) => (response.status === 204 ? null : answered(response.json()));

export const get = (path, query, signal) => call("GET", path, { query, signal }).then(read);

export const post = (path, body, query, signal) =>
  call("POST", path, { body, query, signal }).then(read);

export const remove = (path) => call("DELETE", path, {});

/** Every item of a list that is known to be short. */
export async function getAll(path, query, signal) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, cursor, limit: 1000 }, signal);
    items.push(...page.items);
    cursor = page.cursor;
  } while (cursor);
  return items;
}

/** For work on the whole log, which gives a ticket to ask again with while it takes long. */
export async function inquire(path, body, signal) {
  let answer;
  do answer = await post(path, body, { ticket: answer?.ticket }, signal);
  while (answer.ticket);
  return answer;
}

/** The values of server-sent events. Unlike EventSource, this sends headers and shows a refusal. */
export async function* events(path, query, signal) {
  const { body } = await call("GET", path, { query, signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await answered(reader.read())).done;) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}

/** Not randomUUID, which a page served over plain HTTP lacks. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

/**
 * Gives bodies an id under `name`. One whose fate is unknown keeps its id when it is sent again,
 * so that a second press of a button cannot act twice.
 */
export function senderOfIds(name) {
  let unsure;
  return async (body, send) => {
    const text = JSON.stringify(body);
    if (unsure?.text !== text) unsure = { text, id: randomId() };
    try {
      const answer = await send({ ...body, [name]: unsure.id });
      unsure = null;
      return answer;
    } catch (error) {
      if (error.status >= 400 && error.status < 500) unsure = null;
      throw error;
    }
  };
}
