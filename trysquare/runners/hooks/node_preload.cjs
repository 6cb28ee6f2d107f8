// Node loads this before any program. If that program is Jest, Vitest or Mocha, it is made to report.
const { existsSync, realpathSync, writeFileSync } = require("fs");

const script = existsSync(process.argv[1] || "") ? realpathSync(process.argv[1]) : "";
const report = `${__dirname}/reports/${process.pid}.jest`;
const mocha = /^(.*\/mocha)\/(bin|lib\/cli)\/[^/]+$/.exec(script);

function addOptions(...options) {
  if (process.argv.some((word) => /^--output-?file(=|$|\.json)/i.test(word))) return;
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
}

if (/\/jest(-cli)?\/bin\/jest\.js$/.test(script)) {
  addOptions("--json", `--outputFile=${report}`);
} else if (/\/vitest\/vitest\.mjs$/.test(script)) {
  addOptions("--reporter=default", "--reporter=json", `--outputFile.json=${report}`);
} else if (mocha && existsSync(`${mocha[1]}/lib/runner.js`)) {
  // Mocha takes one reporter only, so this listens to the events that it gives to the project's own.
  writeFileSync(`${__dirname}/started`, "");
  const note = require("./note.cjs");
  const { prototype } = require(`${mocha[1]}/lib/runner.js`);
  const { emit } = prototype;
  const statuses = { pass: "passed", fail: "failed", pending: "skipped" };
  prototype.emit = function (event, test, error) {
    if (statuses[event]) note(test.file, [test.fullTitle()], test.type === "hook" ? "broken" : statuses[event], error);
    return emit.apply(this, arguments);
  };
}
