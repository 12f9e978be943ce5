// What the tab keeps through a reload, or a visit to another page. Values are JSON, and may hold Maps.
// A browser may forbid storage or run out of it. A value then lasts until the page is left.

/** One origin may have several services, each under a prefix of its own. */
const entry = (name) => `fewhop-${name} ${location.pathname}`;

const withLists = (_, value) => (value instanceof Map ? { mapEntries: [...value] } : value);
const withMaps = (_, value) => (value?.mapEntries ? new Map(value.mapEntries) : value);

/** Null if nothing was kept under that name. */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(entry(name)), withMaps);
  } catch {
    return null;
  }
}

export function keep(name, value) {
  try {
    sessionStorage.removeItem(entry(name)); // so that an older value is not left if this one does not fit
    sessionStorage.setItem(entry(name), JSON.stringify(value, withLists));
  } catch {}
}
