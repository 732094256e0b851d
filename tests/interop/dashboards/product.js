// Runs tokenledger in a throwaway home, with a cleared environment.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// Its days are not those of UTC, even by whole hours.
export const ZONE = "Asia/Kolkata";

/** An object as OTLP's attributes. */
export function attributes(values) {
  const known = Object.entries(values).filter(([, value]) => value !== undefined);
  const kind = (value) => (typeof value === "string" ? "stringValue" : value % 1 ? "doubleValue" : "intValue");
  return known.map(([key, value]) => ({ key, value: { [kind(value)]: value } }));
}

export class Product {
  folder = mkdtempSync(join(tmpdir(), "home-"));
  env = {
    HOME: this.folder,
    TMPDIR: this.folder,
    TZ: ZONE,
    CLAUDE_CONFIG_DIR: join(this.folder, "claude"),
    TOKENLEDGER_HOME: join(this.folder, "tokenledger"),
    TOKENLEDGER_ENGINE: process.env.TOKENLEDGER_ENGINE,
    ...Object.fromEntries(["HTTP", "GRPC", "SQL"].map((port) => [`TOKENLEDGER_${port}`, "127.0.0.1:0"])),
  };

  /** Starts a receiver, and gives what it has said by the time that it says `last`. */
  async start(args, last) {
    this.child = spawn(process.env.TOKENLEDGER_BIN, args, { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    let said = "";
    return new Promise((resolve, reject) => {
      this.child.stderr.on("data", (text) => (said += text).includes(last) && resolve(said));
      this.child.on("exit", () => reject(new Error(said)));
    });
  }

  async stop() {
    if (this.child?.exitCode === null) {
      this.child.kill();
      await once(this.child, "exit");
    }
  }

  run(...args) {
    return execFileSync(process.env.TOKENLEDGER_BIN, args, { env: this.env, encoding: "utf8", stdio: "pipe" }).trim();
  }

  report(...args) {
    return JSON.parse(this.run("report", ...args, "--json"));
  }
}
