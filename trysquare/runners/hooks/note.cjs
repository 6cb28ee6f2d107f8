// Appends one test's result to this process's report.
const { appendFileSync } = require("fs");

const report = `${__dirname}/reports/${process.pid}.lines`;

module.exports = function note(file, titles, status, error) {
  const name = [file, titles.join(" ")].filter(Boolean).join("::");
  const message = error ? String(error.message || error) : "";
  // JSON can hold half of a surrogate pair, which is no text.
  const text = (key, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
  appendFileSync(report, `${JSON.stringify({ name, status, message }, text)}\n`);
};
