// Calendar arithmetic in a named time zone. A "wall" time is a local time, held as if it were UTC.

const QUARTER_HOUR = 900_000;
const DAY = 86_400_000;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const WEEKDAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");

export class Zone {
  /** @type {Map<number, number>} */
  #offsets = new Map();
  #offsetNames;

  /**
   * Throws if the browser does not know the name.
   * @param {string} name as Grafana has it: `browser`, `utc` or `Europe/Berlin`
   */
  constructor(name) {
    const timeZone = name === "browser" ? undefined : name;
    this.#offsetNames = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
    this.name = this.#offsetNames.resolvedOptions().timeZone;
  }

  /** @param {number} time */
  #offset(time) {
    const quarter = Math.floor(time / QUARTER_HOUR);
    let offset = this.#offsets.get(quarter);
    if (offset === undefined) {
      const [, sign, hours = 0, minutes = 0] = /GMT(?:([+−-])(\d+):(\d+))?/.exec(this.#offsetNames.format(time)) ?? [];
      offset = (sign === "+" ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
      this.#offsets.set(quarter, offset);
    }
    return offset;
  }

  /** @param {number} time */
  wall(time) {
    return new Date(time + this.#offset(time));
  }

  /**
   * A time that the clocks skip is moved forward, and of one that they repeat it is the first.
   * @param {Date} wall
   */
  time(wall) {
    const [before, after] = [-DAY, DAY].map((margin) => wall.getTime() - this.#offset(wall.getTime() + margin));
    const isRight = (/** @type {number} */ time) => this.wall(time).getTime() === wall.getTime();
    return isRight(before) || !isRight(after) ? before : after;
  }

  /**
   * In ISO 8601, with the local date.
   * @param {number} time
   */
  iso(time) {
    const offset = this.#offset(time);
    const size = new Date(Math.abs(offset)).toISOString().slice(11, 16);
    return this.wall(time)
      .toISOString()
      .replace(/(\.000)?Z/, `${offset < 0 ? "-" : "+"}${size}`);
  }

  /**
   * @param {number} time
   * @param {string} pattern of YYYY, MMM, ddd, D, HH, mm and ss
   */
  format(time, pattern) {
    const wall = this.wall(time);
    const two = (/** @type {number} */ number) => String(number).padStart(2, "0");
    /** @type {Record<string, string | number>} */
    const parts = {
      YYYY: wall.getUTCFullYear(),
      MMM: MONTHS[wall.getUTCMonth()],
      ddd: WEEKDAYS[wall.getUTCDay()],
      D: wall.getUTCDate(),
      HH: two(wall.getUTCHours()),
      mm: two(wall.getUTCMinutes()),
      ss: two(wall.getUTCSeconds()),
    };
    return pattern.replace(/YYYY|MMM|ddd|D|HH|mm|ss/g, (part) => String(parts[part]));
  }
}
