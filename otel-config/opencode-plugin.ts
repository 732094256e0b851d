// Reports opencode's sessions, tool calls and subagents to `tokenledger hook`, which keeps only the
// class of a command and the hash of a path. Copy it into ~/.config/opencode/plugins/.

import { spawn, spawnSync } from "node:child_process";
import { resolve } from "node:path";

import type { Plugin } from "@opencode-ai/plugin";
import type { ToolPart } from "@opencode-ai/sdk";

/** Claude's names for the tools that the report treats specially. */
const TOOLS = new Map([
  ["bash", "Bash"],
  ["read", "Read"],
  ["task", "Agent"],
  ["question", "AskUserQuestion"],
]);

/** The text that a read returned, without the frame and the line numbers around it. */
function textRead(output: string): string {
  return Array.from(output.matchAll(/^\d+: (.*\n)/gm), ([, line]) => line).join("");
}

const HOOK = ["hook", "--harness", "opencode"];
const EXIT_WAIT_MS = 2000;
/** The events that no hook has yet put on disk. They hold content, so only a hook may write them. */
const unwritten = new Set<string>();

/** Nothing waits for the hook, and a missing tokenledger must not disturb the session. */
function handOver(payload: string): void {
  const forget = () => void unwritten.delete(payload);
  unwritten.add(payload);
  try {
    // Detached, it outlives a Ctrl-C.
    const hook = spawn("tokenledger", HOOK, { stdio: ["pipe", "ignore", "ignore"], detached: true, windowsHide: true });
    hook.on("error", forget).on("exit", forget);
    hook.stdin.on("error", () => {}).end(payload);
  } catch {
    forget();
  }
}

// An exit can cut a hook's input short. An event that is written twice counts once.
process.on("exit", () => {
  const deadline = Date.now() + EXIT_WAIT_MS;
  for (const input of unwritten) {
    const timeout = deadline - Date.now();
    if (timeout > 0) {
      spawnSync("tokenledger", HOOK, { input, stdio: ["pipe", "ignore", "ignore"], timeout });
    }
  }
});

export const Tokenledger: Plugin = async ({ directory }) => {
  /** A subagent is a session with a parent. */
  const parents = new Map<string, string>();
  const agentTypes = new Map<string, string>();
  const running = new Set<string>();

  function root(session: string): string {
    const parent = parents.get(session);
    return parent ? root(parent) : session;
  }

  function report(event: string, session: string, fields: object = {}): void {
    const parent = parents.get(session);
    const payload = {
      hook_event_name: event,
      session_id: root(session),
      agent_id: parent && session,
      agent_type: parent && agentTypes.get(session),
      parent_agent_id: parent && parents.has(parent) ? parent : undefined,
      cwd: directory,
      timestamp: Date.now(),
      ...fields,
    };
    handOver(JSON.stringify(payload));
  }

  function reportTool({ sessionID, callID, tool, state }: ToolPart): void {
    // A running call is updated with each piece of its output.
    if (state.status === "pending" || (state.status === "running" && running.has(callID))) {
      return;
    }
    const { command, filePath } = state.input;
    const call = {
      tool_name: TOOLS.get(tool) ?? tool,
      tool_use_id: callID,
      tool_input: { command, file_path: typeof filePath === "string" ? resolve(directory, filePath) : undefined },
    };
    if (state.status === "running") {
      running.add(callID);
      return report("PreToolUse", sessionID, { ...call, timestamp: state.time.start });
    }
    running.delete(callID);
    const failed = state.status === "error" || Boolean(state.metadata?.exit);
    const isRead = tool === "read" && state.status === "completed";
    report(failed ? "PostToolUseFailure" : "PostToolUse", sessionID, {
      ...call,
      timestamp: state.time.end,
      tool_response: isRead ? { file: { content: textRead(state.output) } } : undefined,
    });
  }

  return {
    async event({ event }) {
      if (event.type === "session.created") {
        const { id, parentID } = event.properties.info;
        if (parentID) {
          parents.set(id, parentID);
        } else {
          report("SessionStart", id);
        }
      } else if (event.type === "session.idle") {
        const session = event.properties.sessionID;
        report(parents.has(session) ? "SubagentStop" : "Stop", session);
      } else if (event.type === "message.part.updated" && event.properties.part.type === "tool") {
        reportTool(event.properties.part);
      }
    },

    async "chat.message"({ sessionID }, { message }) {
      agentTypes.set(sessionID, message.agent);
      report(parents.has(sessionID) ? "SubagentStart" : "UserPromptSubmit", sessionID);
    },

    // For `tokenledger note`.
    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) {
        env.TOKENLEDGER_SESSION_ID = root(sessionID);
      }
    },
  };
};
