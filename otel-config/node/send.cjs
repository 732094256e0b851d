// Sends usage to the receiver. Run as a program, it sends the list on its standard input.
"use strict";

const { spawnSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { unescape } = require("node:querystring");

const { journal } = require("./journal.cjs");

const DELAY_MS = 500;
const RETRY_MS = 5000;
const TIMEOUT_MS = 2000;
/** Calls beyond this many that are waiting to be sent are only on disk. */
const QUEUE_LENGTH = 16384;
const STANDARD_HEADERS = ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];

/** @typedef {import("./usage.cjs").Usage} Usage */

/** @param {string} name */
const variable = (name) => process.env[name]?.trim() || undefined;

/**
 * A run's relay is for programs that cannot keep their own calls, and ends with the run.
 * @param {string} name
 */
function pastRelay(name) {
  const [url, relay] = [variable(name), variable("TOKENLEDGER_RELAY")];
  return relay && url?.startsWith(relay) ? variable("TOKENLEDGER_RELAYED_ENDPOINT") + url.slice(relay.length) : url;
}

/** @param {string} name */
function fromBase(name) {
  const base = pastRelay(name)?.replace(/\/+$/, "");
  return base && `${base.includes("://") ? "" : "http://"}${base}/v1/traces`;
}

const standardEndpoint = () => pastRelay("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") ?? fromBase("OTEL_EXPORTER_OTLP_ENDPOINT");

function destination() {
  if (!/^(0|false|no|off)$/i.test(variable("TOKENLEDGER_DISABLED") ?? "0")) return undefined;
  return fromBase("TOKENLEDGER_ENDPOINT") ?? standardEndpoint();
}

const origin = (url = "") => URL.canParse(url) && new URL(url).origin.replace("//localhost:", "//127.0.0.1:");

/** The standard endpoint may be another service's. */
const ownToken = () => variable("TOKENLEDGER_ENDPOINT") && variable("TOKENLEDGER_TOKEN");

function standardToken() {
  const pairs = STANDARD_HEADERS.flatMap((name) => variable(name)?.split(",") ?? []);
  const login = pairs.reverse().find((pair) => /^\s*authorization\s*=/i.test(pair));
  return login && unescape(login.slice(login.indexOf("=") + 1)).trim().split(/\s+/).at(-1);
}

function resource() {
  const { detectResources, envDetector } = require("@opentelemetry/resources");
  return detectResources({ detectors: [envDetector] });
}

function openJournal() {
  const url = destination() ?? "";
  const token = ownToken() ?? (origin(url) === origin(standardEndpoint()) ? standardToken() : undefined);
  return journal({ url, token, isOwn: origin(url) === origin(variable("TOKENLEDGER_OWN_ENDPOINT")) }, resource().attributes);
}

function connect() {
  const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-proto");
  const url = destination();
  const token = ownToken();
  const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
  // The SDK adds the standard headers whatever the endpoint. It reads them only here, and none of
  // the program's code runs meanwhile.
  const isStandard = origin(url) === origin(standardEndpoint());
  const hidden = Object.entries(process.env).filter(([name]) => !isStandard && STANDARD_HEADERS.includes(name));
  for (const [name] of hidden) delete process.env[name];
  try {
    return new OTLPTraceExporter({ url, headers, timeoutMillis: TIMEOUT_MS });
  } finally {
    for (const [name, value] of hidden) process.env[name] = value;
  }
}

/** @type {import("@opentelemetry/sdk-trace-node").SpanExporter | undefined} */
let exporter;

/**
 * @param {Usage[]} list
 * @returns {Promise<boolean>} whether the receiver took it
 */
function post(list) {
  const { ExportResultCode } = require("@opentelemetry/core");
  const shared = { resource: resource(), instrumentationScope: { name: "tokenledger-otel" } };
  /** @type {any[]} */
  const spans = list.map(({ traceId, spanId, parentId, code, ...rest }) => ({
    ...rest,
    ...shared,
    spanContext: () => ({ traceId, spanId, traceFlags: 1 }),
    parentSpanContext: parentId && { traceId, spanId: parentId },
    status: { code },
    events: [],
    links: [],
  }));
  return new Promise((resolve) => {
    exporter ??= connect();
    exporter.export(spans, ({ code }) => resolve(code === ExportResultCode.SUCCESS));
  }).catch(() => false);
}

/** Returns a function that queues a call. A call stays queued, and on disk, until the receiver has it. */
function queue() {
  /** @type {Usage[]} */
  const waiting = [];
  /** @type {ReturnType<typeof journal> | undefined} */
  let disk;
  let hasOverflowed = false;
  const settle = (/** @type {number} */ delivered) => {
    waiting.splice(0, delivered);
    if (hasOverflowed) disk?.release();
    else disk?.keepOnly(waiting);
    hasOverflowed = false;
  };
  const sendAfter = (/** @type {number} */ delay) =>
    setTimeout(async () => {
      const count = waiting.length;
      const isSent = await post(waiting.slice());
      if (isSent) settle(count);
      if (waiting.length > 0) sendAfter(isSent ? DELAY_MS : RETRY_MS);
    }, delay).unref();

  // After process.exit() or an uncaught error nothing asynchronous runs, so a child sends the rest.
  process.on("exit", () => {
    if (waiting.length === 0) return;
    const { status } = spawnSync(process.execPath, [__filename], {
      input: JSON.stringify(waiting),
      env: { ...process.env, NODE_OPTIONS: "" },
      stdio: ["pipe", "ignore", "ignore"],
      timeout: 5 * TIMEOUT_MS,
    });
    if (status === 0) settle(waiting.length);
  });
  return (/** @type {Usage} */ usage) => {
    (disk ??= openJournal()).add(usage);
    if (waiting.length === QUEUE_LENGTH) hasOverflowed = true;
    else if (waiting.push(usage) === 1) sendAfter(DELAY_MS);
  };
}

module.exports = { destination, queue };

if (require.main === module) void post(JSON.parse(readFileSync(0, "utf8"))).then((isSent) => process.exit(isSent ? 0 : 1));
