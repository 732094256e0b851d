// Keeps each call on disk until the receiver has it. `tokenledger` sends what is left there.
"use strict";

const { createHash, randomBytes } = require("node:crypto");
const fs = require("node:fs");
const { homedir } = require("node:os");
const path = require("node:path");

const { isRead } = require("./resource.cjs");

const VERSION = 1;
const MAX_BYTES = 256 << 20;
const MAX_FILES = 10000;
const FILE_BYTES = 2 << 20;
const MEASURE_EVERY_MS = 60000;
const ERROR = 2;

/** @typedef {import("./usage.cjs").Usage} Usage */

function stateDir() {
  const { TOKENLEDGER_HOME, XDG_STATE_HOME = "", LOCALAPPDATA = "" } = process.env;
  if (TOKENLEDGER_HOME) return path.resolve(TOKENLEDGER_HOME, "state");
  if (process.platform === "win32") return path.join(LOCALAPPDATA, "tokenledger/data/state");
  if (process.platform === "darwin") return path.join(homedir(), "Library/Application Support/tokenledger/state");
  return path.join(path.isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : path.join(homedir(), ".local/state"), "tokenledger");
}

/**
 * Plain values only, short, and a path as its last part.
 * @param {Record<string, unknown>} attributes
 */
function fields(attributes, isKept = (/** @type {string} */ key) => key !== "") {
  const short = (/** @type {string} */ text) =>
    Buffer.from(/^(~?[/\\]|file:|.:[/\\])/.test(text) ? (text.match(/[^/\\]+/g)?.at(-1) ?? "") : text).toString("utf8", 0, 256);
  return Object.fromEntries(
    Object.entries(attributes)
      .filter(([key]) => isKept(key) && !/[/\\]/.test(key))
      .filter(([, value]) => typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
      .map(([key, value]) => [key, typeof value === "string" ? short(value.trim()) : value]),
  );
}

/** @param {[number, number]} time */
const nanoseconds = ([seconds, rest]) => `${Math.trunc(seconds)}${String(Math.trunc(rest)).padStart(9, "0")}`;

/** @param {string} dir */
function roomIn(dir) {
  const names = fs.readdirSync(dir);
  const sizes = names.map((name) => fs.statSync(path.join(dir, name), { throwIfNoEntry: false })?.size ?? 0);
  return names.length < MAX_FILES ? sizes.reduce((room, size) => room - size, MAX_BYTES) : 0;
}

/**
 * None of its functions throws: a disk that cannot be written must not keep a call from being sent.
 * @param {{ url: string, isOwn: boolean, token?: string }} to
 * @param {Record<string, unknown>} resource
 */
function journal({ url, isOwn, token }, resource) {
  const to = {
    endpoint: url.replace(/[?#].*/, "").replace(/:\/\/[^/]*@/, "://"),
    is_own: isOwn,
    token_id: token ? createHash("sha256").update(token).digest("hex").slice(0, 16) : "",
  };
  const head = { version: VERSION, to, resource: fields(resource, isRead) };
  /** @type {string[]} */
  let files = [];
  let [dir, fileBytes, room, measuredAt] = ["", 0, 0, -Infinity];

  /** @param {Usage} usage */
  function line({ name, traceId, spanId, parentId, startTime, endTime, code, attributes }) {
    const ids = { trace_id: traceId, span_id: spanId, parent_id: parentId };
    const times = { start: nanoseconds(startTime), end: nanoseconds(endTime) };
    const record = { kind: "span", name, ...ids, ...times, failed: code === ERROR, attributes: fields(attributes) };
    return `${JSON.stringify({ ...head, records: [record] })}\n`;
  }

  /**
   * @param {Usage} usage
   * @returns {boolean} whether it is on disk
   */
  function add(usage) {
    try {
      const bytes = Buffer.from(line(usage));
      dir ||= path.join(stateDir(), "exporter/undelivered");
      fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
      if (performance.now() - measuredAt > MEASURE_EVERY_MS) [room, measuredAt] = [roomIn(dir), performance.now()];
      if (bytes.length > room) return false;
      if (files.length === 0 || fileBytes >= FILE_BYTES) {
        files.push(path.join(dir, `${Date.now()}-${randomBytes(8).toString("hex")}.jsonl`));
        fileBytes = 0;
      }
      const file = files[files.length - 1];
      // An export renames a file before it reads it.
      do fs.appendFileSync(file, bytes, { mode: 0o600 });
      while (!fs.existsSync(file));
      [room, fileBytes] = [room - bytes.length, fileBytes + bytes.length];
      return true;
    } catch {
      // Nothing may follow a torn line.
      fileBytes = FILE_BYTES;
      return false;
    }
  }

  /** Leaves the files so far to an export. */
  const release = () => void (files = []);

  /** @param {Usage[]} rest the calls that are still not delivered */
  function keepOnly(rest) {
    const earlier = files;
    release();
    try {
      if (rest.every(add)) earlier.forEach((file) => fs.rmSync(file, { force: true }));
    } catch {
      // An export sends them again, and they count once.
    }
  }

  return { add, keepOnly, release };
}

module.exports = { journal };
