// A reporter for Node's own runner. Its JUnit reporter would not say which file a test is in.
const { resolve } = require("path");
const note = require("./note.cjs");

module.exports = async function* report(events) {
  const open = {};
  for await (const { type, data } of events) {
    if (!["test:start", "test:pass", "test:fail"].includes(type)) continue;
    const file = (data.file || "").replace(/^file:\/\//, "");
    const titles = (open[file] = [...(open[file] || []).slice(0, data.nesting), data.name]);
    if (type === "test:start") continue;
    const failed = type === "test:fail";
    // A file that declared no test, or that crashed, is reported as a test under its own name.
    if (data.nesting === 0 && resolve(data.name) === file) {
      if (failed) note(file, [], "broken");
    } else if (data.details.type !== "suite") {
      note(file, titles, data.skip || data.todo ? "skipped" : failed ? "failed" : "passed", data.details.error);
    }
  }
};
