// A page's address is `#/PAGE/ID?FILTERS`, so that every view can be linked to and gone back to.

/** Leaves out what is empty. */
export function queryText(query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function address(page, id, query) {
  return `#/${page}${id ? `/${encodeURIComponent(id)}` : ""}${queryText(query)}`;
}

export function here() {
  const [, name, id = "", query] =
    location.hash.match(/^#\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/) ?? [];
  return { name, id: decoded(id), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(id) {
  try {
    return decodeURIComponent(id);
  } catch {
    return id; // Typed by hand, with a bare % in it.
  }
}

/** This page with some filters changed, from the start of its list. */
export function withQuery(changes) {
  const { name, id, query } = here();
  return address(name, id, { ...query, cursor: null, ...changes });
}

/** Opens an address, afresh if it is the present one. */
export function go(to) {
  if (location.hash === to) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = to;
}
