// Loaded by pi, and by each pi that it starts for a subagent. SETTINGS is defined above this line.
import { appendFileSync } from "node:fs";
import { sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const note = (entry) => appendFileSync(SETTINGS.notes, `${JSON.stringify(entry)}\n`);
const isMain = (ctx) => ctx.sessionManager.getSessionDir() === SETTINGS.sessions;

function stop(ending, detail) {
  note({ ending, detail });
  process.exit(1);
}

// pi takes any model whose name contains the one asked. That is an alias only within one family.
function isModelAsked(ctx) {
  const [asked, id] = [SETTINGS.model.toLowerCase(), ctx.model.id.toLowerCase()];
  if ([id, id.replace(/-[\d-]{8,}$/, ""), `${ctx.model.provider}/${id}`].includes(asked)) return true;
  const families = ctx.modelRegistry
    .getAll()
    .filter((model) => model.provider === ctx.model.provider && model.id.toLowerCase().includes(asked))
    .map((model) => model.id.replace(/latest|[^a-z]/gi, ""));
  return !/\d/.test(asked) && new Set(families).size === 1;
}

async function checkBeforeSpending(pi, ctx) {
  const { id } = ctx.model;
  if (!isModelAsked(ctx)) stop("mismatch", `pi took the model ${SETTINGS.model} for ${id}. Give its full id`);
  const level = pi.getThinkingLevel();
  if (level !== SETTINGS.thinking) {
    stop("mismatch", `${id} has no thinking level ${SETTINGS.thinking}: pi would run it at ${level}`);
  }
  const deadline = Date.now() + 10_000;
  for (const server of SETTINGS.servers) {
    const prefix = `mcp__${server.replaceAll("-", "_")}__`;
    const offered = () => pi.getAllTools().some((tool) => tool.name.startsWith(prefix));
    // pi does not wait for a server of the repository's, which connects in the background.
    while (SETTINGS.rehearsed && !offered() && Date.now() < deadline) await sleep(50);
    if (!offered()) {
      stop("setup_failed", `the MCP server ${server} offered no tool. Check that it starts in the sandbox`);
    }
  }
}

export default function (pi) {
  let checked = false;
  let listSubagents = false;

  pi.on("session_start", async (_, ctx) => {
    const delegates = pi.getAllTools().some((tool) => /agent/i.test(tool.name));
    if (!SETTINGS.subagents || !isMain(ctx) || delegates) return;
    if (!SETTINGS.subagentTool) stop("setup_failed", "pi has no tool for subagents. Add an extension with one");
    (await import(SETTINGS.subagentTool)).default(pi);
    listSubagents = true;
  });

  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    // pi reads rules from every folder up to the root.
    options.contextFiles = options.contextFiles.filter((file) => file.path.startsWith(SETTINGS.tree + sep));
    // pi's own tool does not tell the model which subagents there are.
    if (listSubagents) options.sections.subagents = SETTINGS.subagents;
  });

  pi.on("before_provider_request", async (_, ctx) => {
    if (isMain(ctx) && !checked) await checkBeforeSpending(pi, ctx);
    checked = true;
  });

  // pi's own messages leave out how long the provider asks it to wait.
  pi.on("after_provider_response", ({ status, headers }, ctx) => {
    const waits = Object.entries(headers).filter(([name]) => /^retry-after/i.test(name));
    if (status >= 400 && isMain(ctx)) note({ rejected: [status, ...waits.flat()].join(" "), at: Date.now() });
  });

  pi.on("message_end", ({ message }, ctx) => {
    if (message.role !== "assistant") return;
    // pi prices a model that it does not know like one that it does.
    if (!ctx.modelRegistry.find(message.provider, message.model)) note({ unpriced: true });
    if (!isMain(ctx)) note({ usage: message.usage });
  });

  if (SETTINGS.schema) {
    pi.registerTool({
      name: "verdict",
      label: "Verdict",
      description: "Give your answer. Call this once.",
      promptSnippet: "Give your answer, which counts only through this tool",
      parameters: SETTINGS.schema,
      execute: async (_, answer) => ({ content: [{ type: "text", text: "Noted." }], details: answer, terminate: true }),
    });
  }
}
