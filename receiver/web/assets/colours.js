// Grafana's colours as those of page.css, which has each for light and for dark.

const PALETTE_SIZE = 12;
/** The places whose colours no model of Claude's has. */
const UNLIKE_FIXED = [3, 6, 11];
const NO_NAME = "(none)";
const STORAGE_KEY = "tokenledger-colours";
const MOST_REMEMBERED = 2000;

/**
 * The place in the palette of each name seen so far, by its hash. Taking the place from the hash
 * alone, as Grafana does, would give two of six projects the same colour more often than not.
 * @type {Map<number, number>}
 */
const places = new Map(stored());

/** @returns {[number, number][]} */
function stored() {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");
  } catch {
    // Storage is switched off, so colours last only as long as the page.
    return [];
  }
}

function store() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([...places].slice(-MOST_REMEMBERED)));
  } catch {
    // As above.
  }
}

/** @param {string} name */
function hash(name) {
  return [...name].reduce((sum, letter) => Math.imul(sum ^ letter.charCodeAt(0), 16_777_619) >>> 0, 2_166_136_261);
}

/**
 * Gives each name that has no colour yet the one that its companions use least. It then keeps it.
 * @param {string[]} names those that are shown together, the most important first
 * @param {boolean} isBesideFixed they are shown with things whose colours are fixed, as Claude's models' are
 */
export function introduce(names, isBesideFixed) {
  const keys = new Set(names.filter((name) => name !== NO_NAME).map(hash));
  const strangers = [...keys].filter((key) => !places.has(key));
  if (strangers.length === 0) {
    return;
  }
  const uses = Array.from({ length: PALETTE_SIZE }, (_, place) =>
    Number(isBesideFixed && !UNLIKE_FIXED.includes(place)),
  );
  // A name that is shown alone, as under a filter, will later be shown with others that were.
  const weight = keys.size === 1 ? 1 / MOST_REMEMBERED : 0;
  places.forEach((place, key) => (uses[place] += keys.has(key) ? 1 : weight));
  for (const key of strangers) {
    const place = uses.indexOf(Math.min(...uses));
    places.set(key, place);
    uses[place]++;
  }
  store();
}

/** @param {string} name */
export function colourOfName(name) {
  return name === NO_NAME ? "#8e8e8e" : `var(--palette-${places.get(hash(name)) ?? hash(name) % PALETTE_SIZE})`;
}

/**
 * @param {string | undefined} name such as `dark-blue`, or `#8e8e8e`
 * @returns {string | undefined} nothing for the colour of plain text
 */
export function namedColour(name) {
  return name === undefined || name === "text" ? undefined : name.startsWith("#") ? name : `var(--${name})`;
}
