// A plugin of opencode. SETTINGS is defined above this line.
import { appendFileSync } from "node:fs";

const note = (entry) => appendFileSync(SETTINGS.notes, `${JSON.stringify(entry)}\n`);

function stop(ending, detail) {
  note({ ending, detail });
  process.exit(1);
}

export const Trysquare = async ({ client }) => {
  let checked = false;
  let answered = false;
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
    "chat.params": async ({ model }) => {
      // opencode would pay for one more reply, to a tool that has already said everything.
      if (answered) process.exit(0);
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

    // The stream shows neither retries nor the work of subagents.
    event: async ({ event: { type, properties } }) => {
      if (type === "session.status" && properties.status.type === "retry") note({ retry: properties.status.message });
      if (type === "message.part.updated" && properties.part.type === "step-finish") note({ step: properties.part });
      if (type === "session.error") note({ error: properties.error });
    },
  };
};
