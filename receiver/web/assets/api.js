// Asks the receiver for data. A request names a panel and what the viewer chose, and never holds SQL.

/**
 * @param {string | URL} path
 * @param {RequestInit} request
 */
async function ask(path, request = {}) {
  const response = await fetch(path, request).catch((error) => {
    throw request.signal?.aborted
      ? error
      : new Error("The receiver does not answer. `tokenledger dashboard` starts it.");
  });
  if (response.headers.has("tokenledger-reload")) {
    location.reload();
    throw new Error("Signing in again.");
  }
  if (response.status === 401) {
    throw new Error("This browser is no longer signed in. Reload the page to see how to sign in.");
  }
  if (!response.ok) {
    const { message } = await response.json().catch(() => ({}));
    throw new Error(message ?? `The receiver answered with status ${response.status}.`);
  }
  return response;
}

/** @returns {Promise<Record<string, Dashboard>>} */
export async function dashboards() {
  return (await ask(new URL("dashboards.json", import.meta.url))).json();
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<{ hasUsage: boolean, hasTeams: boolean, cannotResolve: string | null }>}
 */
export async function ledger(signal) {
  return (await ask("api/ledger", { signal })).json();
}

export async function signOut() {
  await ask("api/sign-out", { method: "POST" });
}

/**
 * @param {string} type ClickHouse's
 * @returns {Column["kind"]}
 */
function kindOf(type) {
  return type.includes("Date") ? "time" : /String|Enum|Bool/.test(type) ? "text" : "number";
}

/**
 * @param {string} path `panels/ID` or `options/VARIABLE`
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<Frame>}
 */
export async function query(path, { name, range, zone, variables }, signal) {
  const [from, to] = [range.from, range.to].map((time) => Math.floor(time / 1000));
  const body = JSON.stringify({ from, to, timezone: zone.name, variables });
  const headers = { "content-type": "application/json" };
  /** @type {{ meta: { name: string, type: string }[], data: Cell[][] }} */
  const { meta, data } = await (await ask(`api/${name}/${path}`, { method: "POST", headers, body, signal })).json();
  const columns = meta.map(({ name, type }) => ({ name, kind: kindOf(type) }));
  const parsers = { time: (/** @type {Cell} */ cell) => Date.parse(String(cell)), number: Number, text: String };
  const rows = data.map((row) => row.map((cell, nth) => (cell === null ? null : parsers[columns[nth].kind](cell))));
  return { columns, rows };
}
