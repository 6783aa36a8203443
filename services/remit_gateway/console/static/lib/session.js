// Who is signed in. The gateway enforces every right; the console only hides what would be refused.

import { get, headers, post, remove } from "./api.js";

const ACTING = "acting-as";

/** As GET /v1/session gives it. */
export let session = null;

export const may = (right) => session.may.includes(right);

/** A submitter who also reads others' work still acts only on their own. */
export const mayActOn = (right, work) =>
  may(right) && (may("administer") || work.requested_by === session.name);

export const isBoundToScope = () => Object.keys(session.scope).length > 0;

export async function resume() {
  actAs(JSON.parse(sessionStorage.getItem(ACTING)));
  session = await get("/session");
}

export async function signIn(key) {
  actAs(null);
  await post("/session", { key });
}

export async function signOut() {
  actAs(null);
  await remove("/session");
}

/** Only the local stack's credential may. It holds for this tab. */
export function actAs(person) {
  sessionStorage.setItem(ACTING, JSON.stringify(person));
  delete headers["remit-as"];
  delete headers["remit-roles"];
  if (!person) return;
  headers["remit-as"] = encodeURIComponent(person.name);
  headers["remit-roles"] = person.roles.map(encodeURIComponent).join(",");
}
