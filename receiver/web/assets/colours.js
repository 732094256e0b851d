// Grafana's colours as those of page.css, which has each for light and for dark.

const PALETTE_SIZE = 12;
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
 */
export function introduce(names) {
  const [keys, uses] = [[...new Set(names.map(hash))], Array(PALETTE_SIZE).fill(0)];
  keys.filter((key) => places.has(key)).forEach((key) => uses[Number(places.get(key))]++);
  const strangers = keys.filter((key) => !places.has(key));
  for (const key of strangers) {
    const place = uses.indexOf(Math.min(...uses));
    places.set(key, place);
    uses[place]++;
  }
  if (strangers.length > 0) {
    store();
  }
}

/** @param {string} name */
export function colourOfName(name) {
  return `var(--palette-${places.get(hash(name)) ?? hash(name) % PALETTE_SIZE})`;
}

/**
 * @param {string | undefined} name such as `dark-blue`, or `#8e8e8e`
 * @returns {string | undefined} nothing for the colour of plain text
 */
export function namedColour(name) {
  return name === undefined || name === "text" ? undefined : name.startsWith("#") ? name : `var(--${name})`;
}
