// The table of all rows. Only one page of it is ever in the document, and all text goes in as text.
"use strict";
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const columns = JSON.parse(byId("data").textContent);
const chosen = new Map();
let order = columns[0].values.map((_, row) => row), shown = order, start = 0;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function text(column, row) {
  const value = column.values[row];
  return column.levels ? column.levels[value] : value === "inf" ? "∞" : String(value ?? "");
}

// One number a row to sort by; NaN for an empty cell.
function sortKeys(column) {
  if (!column.levels) return column.values.map((value) => (value === "inf" ? Number.MAX_VALUE : value ?? NaN));
  const numeric = column.levels.every((level) => !Number.isNaN(Number(level)));
  const keys = column.levels.map((level, rank) => (level === "" ? NaN : numeric ? Number(level) : rank));
  return column.values.map((code) => keys[code]);
}

function sort(column, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keys = sortKeys(column).map((key) => (Number.isNaN(key) ? Infinity : sign * key));
  order = order.slice().sort((a, b) => keys[a] - keys[b] || a - b);
  filter();
}

function filter() {
  const words = byId("search").value.trim().toLowerCase();
  const searched = words ? columns.filter((column) => column.levels) : [];
  const hits = searched.map((column) => column.levels.map((level) => level.toLowerCase().includes(words)));
  const choices = [...chosen].filter(([, code]) => code >= 0);
  shown = order.filter(
    (row) =>
      choices.every(([column, code]) => column.values[row] === code) &&
      (!words || String(row) === words || searched.some((column, i) => hits[i][column.values[row]])),
  );
  show(0);
}

function show(first) {
  start = first;
  const body = byId("rows").tBodies[0], rows = shown.slice(start, start + PAGE);
  body.replaceChildren();
  for (const row of rows) {
    const line = add(body, "tr");
    for (const column of columns) {
      const isVerdict = column.choice && column.name === "Verdict", content = text(column, row);
      add(line, "td", { textContent: content, className: isVerdict ? content : column.levels ? "" : "number" });
    }
  }
  const count = (number) => number.toLocaleString("en");
  byId("position").textContent = rows.length
    ? `${count(start + 1)} to ${count(start + rows.length)} of ${count(shown.length)}`
    : "No row matches.";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE >= shown.length;
}

for (const column of columns) {
  const header = add(byId("rows").tHead.rows[0], "th", { className: column.levels ? "" : "number" });
  add(header, "button", { textContent: column.name, onclick: () => sort(column, header) });
  if (column.choice) {
    const select = add(add(byId("filters"), "label", { textContent: `${column.name} ` }), "select");
    for (const level of ["all", ...column.levels]) add(select, "option", { textContent: level });
    select.onchange = () => {
      chosen.set(column, select.selectedIndex - 1);
      filter();
    };
  }
}
byId("search").oninput = filter;
byId("previous").onclick = () => show(start - PAGE);
byId("next").onclick = () => show(start + PAGE);
show(0);
