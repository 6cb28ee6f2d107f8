// A plugin of opencode. SETTINGS is defined above this line.
import { appendFileSync } from "node:fs";

const note = (entry) => appendFileSync(SETTINGS.notes, `${JSON.stringify(entry)}\n`);

function stop(ending, detail) {
  note({ ending, detail });
  process.exit(1);
}

// opencode tells neither the HTTP status that it retries on, nor that a reply stopped at the end of the context.
function watchRequests() {
  const [send, last] = [globalThis.fetch, {}];
  const watched = async (...request) => {
    last.status = undefined;
    const response = await send(...request);
    if (response.status >= 400) last.status = response.status;
    if (!response.ok || !response.body || !/event-stream/.test(response.headers.get("content-type"))) return response;
    let text = "";
    const transform = (chunk, onward) => {
      text = text.slice(-80) + Buffer.from(chunk).toString("latin1");
      last.overflow ||= /_reason": ?"model_context_window_exceeded"/.test(text);
      onward.enqueue(chunk);
    };
    const passed = new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
    return Object.defineProperty(passed, "url", { value: response.url });
  };
  globalThis.fetch = Object.assign(watched, send);
  return last;
}

export const Trysquare = async ({ client }) => {
  let checked = false;
  let answered = false;
  let main;
  let printed = 0; // The main session's steps and errors: the stream is whole once it has as many.
  let overflowed = false;
  const last = watchRequests();
  const verdict = {
    description: "Give your answer, which counts only through this tool. Call it once.",
    args: SETTINGS.schema?.properties,
    execute: async (answer) => {
      const isValue = (name) => ["boolean", "number"].includes(typeof answer.metrics?.[name]);
      const { required } = SETTINGS.schema.properties.metrics;
      if (!required.every(isValue)) throw new Error(`Give a boolean or a number for: ${required.join(", ")}`);
      note({ answer });
      answered = true;
      return "Noted.";
    },
  };
  return {
    tool: SETTINGS.schema ? { verdict } : {},

    // Before the first request, so that nothing is spent on a run that could not count.
    "chat.params": async ({ model, sessionID, agent }) => {
      main ??= sessionID;
      if (agent === "compaction") overflowed = false;
      // opencode would pay for a reply to a tool that has said everything, or send a full context without end.
      if (answered || overflowed) {
        note({ idle: printed });
        process.exit(0);
      }
      if (checked) return;
      checked = true;
      // opencode goes on in silence without a plugin that does not load.
      for (const plugin of SETTINGS.plugins) {
        await import(plugin).catch((error) => stop("setup_failed", `an extension did not load: ${error.message}`));
      }
      const levels = Object.keys(model.variants ?? {});
      if (SETTINGS.variant && !levels.includes(SETTINGS.variant)) {
        const known = [...levels, "default"].join(", ");
        stop("mismatch", `${model.id} has no thinking level ${SETTINGS.variant} in opencode. It has: ${known}`);
      }
      const states = SETTINGS.servers.length ? (await client.mcp.status()).data : {};
      for (const server of SETTINGS.servers) {
        const { status, error } = states[server];
        if (status !== "connected") stop("setup_failed", `the MCP server ${server} did not start: ${error ?? status}`);
      }
    },

    // The stream does not show retries, the work of subagents, or that the run is over.
    event: async ({ event: { type, properties } }) => {
      const { part, error, status: state, sessionID = part?.sessionID } = properties;
      const step = type === "message.part.updated" && part.type === "step-finish";
      if (step) {
        const overflow = Boolean(last.overflow) && sessionID === main;
        [overflowed, last.overflow] = [overflow && part.reason !== "length", false];
        note({ step: part, overflow });
      }
      if (part?.type === "tool" && part.state.status === "pending") note({ working: true });
      if (type === "session.error") note({ error });
      if (sessionID === main && (step || type === "session.error")) printed += 1;
      if (type !== "session.status") return;
      if (state.type === "retry") note({ retry: state.message, status: last.status, next: state.next, at: Date.now() });
      if (state.type === "idle" && sessionID === main) note({ idle: printed });
    },
  };
};
