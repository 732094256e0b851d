#!/usr/bin/env node
// Starts the program from this platform's package, and then stays out of its way.
"use strict";

const { spawn } = require("node:child_process");
const { closeSync, openSync } = require("node:fs");
const { constants } = require("node:os");

const isWindows = process.platform === "win32";

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`tokenledger: ${message}`);
  process.exit(1);
}

function program() {
  const name = `tokenledger-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/tokenledger${isWindows ? ".exe" : ""}`);
  } catch {
    return fail(
      `the package ${name} is not installed. Install again without --omit=optional. ` +
        "There is one for Linux with glibc and macOS on x64 and arm64, and for Windows on x64.",
    );
  }
}

function hasTerminal() {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {string} path
 * @param {string[]} words
 */
function supervise(path, words) {
  // A terminal sends these to the program too, and a second Ctrl-C can mean more than the first.
  /** @type {NodeJS.Signals[]} */
  const fromKeys = isWindows ? ["SIGINT", "SIGBREAK"] : ["SIGINT", "SIGQUIT"];
  /** @type {NodeJS.Signals[]} */
  const others = isWindows ? [] : ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"];
  const isShared = isWindows || hasTerminal();
  for (const signal of fromKeys) process.on(signal, () => isShared || child.kill(signal));
  for (const signal of others) process.on(signal, () => child.kill(signal));

  const child = spawn(path, words, { stdio: "inherit" });
  child.on("error", (error) => fail(`cannot start ${path}: ${error.message}`));
  child.on("exit", (code, signal) => {
    // For a signal that does not end Node, the code is the one that a shell gives.
    process.exitCode = code ?? 128 + (signal ? constants.signals[signal] : 0);
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
  });
}

const [path, words] = [program(), process.argv.slice(2)];
// From Node 22.15 the program can take this process's place.
if (!isWindows && process.execve) process.execve(path, [path, ...words], process.env);
supervise(path, words);
