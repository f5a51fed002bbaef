// The tables of rows. Only one page of each is ever in the document, and all text goes in as text.
"use strict";
const PAGE_SIZES = [25, 100, 1000];
const count = (number) => number.toLocaleString("en");

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function text(column, row) {
  const value = column.values[row];
  return column.levels ? column.levels[value] : value === "inf" ? "infinite" : String(value ?? "");
}

// One number a row to sort by; NaN for an empty cell.
function sortKeys(column) {
  if (column.keys || !column.levels) {
    return (column.keys ?? column.values).map((value) => (value === "inf" ? Number.MAX_VALUE : value ?? NaN));
  }
  const numeric = column.levels.every((level) => !Number.isNaN(Number(level)));
  const keys = column.levels.map((level, rank) => (level === "" ? NaN : numeric ? Number(level) : rank));
  return column.values.map((code) => keys[code]);
}

// "violated" also stands for "violated: flipped" and the like.
const wordOf = (level) => level.split(":")[0];

class RowTable {
  constructor(element) {
    this.element = element;
    // A page that was written again has other rows, to which a saved sort or filter does not apply.
    this.key = `${element.closest(".check").id} ${element.dataset.fingerprint}`;
    this.columns = JSON.parse(element.querySelector("script").textContent);
    this.details = this.columns.pop();
    this.id = this.columns.find((column) => column.isId);
    const sortedBy = this.columns.findIndex((column) => column.isVerdict);
    // The browser would put back the controls' values after Back, but not the table, so the history keeps both.
    this.state = { id: "", words: "", size: "25", start: 0, sortedBy, sign: 1, ...history.state?.[this.key] };
    if (history.state?.[this.key]?.isUsed) element.closest("details").open = true;
    this.addControls();
    this.sort();
    this.update({});
  }

  addControls() {
    const [filters, paging] = this.element.querySelectorAll(".controls");
    this.addControl(filters, "id", this.id.name);
    this.columns.forEach((column, index) => {
      const header = add(this.element.querySelector("thead tr"), "th", { className: column.levels ? "" : "number" });
      add(header, "span", { textContent: column.name, className: "on-paper" });
      add(header, "button", { textContent: column.name, onclick: () => this.sortBy(index) });
      if (column.isFilter) {
        const words = column.isVerdict ? column.levels.map(wordOf) : [];
        const levels = [...new Set([...words, ...column.levels])];
        this.addControl(filters, index, column.name, [["", "all"], ...(words.length ? levels.sort() : levels).map((level) => [level, level])]);
      }
    });
    this.addControl(filters, "words", "Details contain");
    const turn = (pages) => () => {
      this.update({ start: this.state.start + pages * Number(this.state.size) });
      const position = this.element.querySelector(".position");
      position.focus({ preventScroll: true });
      position.scrollIntoView();
    };
    this.previous = add(paging, "button", { textContent: "Previous", onclick: turn(-1) });
    this.next = add(paging, "button", { textContent: "Next", onclick: turn(1) });
    this.addControl(paging, "size", "Rows to show and print", PAGE_SIZES.map((size) => [size, count(size)]));
  }

  addControl(parent, key, name, options) {
    const control = add(add(parent, "label", { textContent: `${name} ` }), options ? "select" : "input");
    for (const [value, textContent] of options ?? []) add(control, "option", { value, textContent });
    control.setAttribute("autocomplete", "off");
    control.value = this.state[key] ?? "";
    control.oninput = () => this.update({ [key]: control.value, start: 0 });
  }

  sortBy(index) {
    Object.assign(this.state, { sortedBy: index, sign: this.state.sortedBy === index ? -this.state.sign : 1 });
    this.sort();
    this.update({ start: 0 });
  }

  sort() {
    const { sortedBy, sign } = this.state;
    this.element.querySelectorAll("th").forEach((header, index) => {
      if (index === sortedBy) header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      else header.removeAttribute("aria-sort");
    });
    const keys = sortKeys(this.columns[sortedBy]).map((key) => (Number.isNaN(key) ? Infinity : sign * key));
    this.order = keys.map((_, row) => row).sort((a, b) => keys[a] - keys[b] || a - b);
  }

  // Each has its words for the reader, and its test of a row.
  filters() {
    const filters = [], id = this.state.id.trim(), words = this.state.words.trim();
    const byLevel = (column, test) => {
      const passes = column.levels.map(test);
      return (row) => passes[column.values[row]];
    };
    if (id) filters.push([`${this.id.name} is “${id}”`, (row) => text(this.id, row).toLowerCase() === id.toLowerCase()]);
    this.columns.forEach((column, index) => {
      const chosen = this.state[index], test = (level) => level === chosen || (column.isVerdict && wordOf(level) === chosen);
      if (chosen) filters.push([`${column.name} is “${chosen}”`, byLevel(column, test)]);
    });
    const contains = (level) => level.toLowerCase().includes(words.toLowerCase());
    if (words) filters.push([`the details contain “${words}”`, byLevel(this.details, contains)]);
    return filters;
  }

  update(changes) {
    const { start, size } = Object.assign(this.state, changes), filters = this.filters();
    const matching = this.order.filter((row) => filters.every(([, test]) => test(row)));
    const rows = matching.slice(start, start + Number(size)), table = this.element.querySelector("table");
    // The header stays in place, so that its buttons keep the focus and a click that has begun.
    for (const body of [...table.tBodies]) body.remove();
    for (const row of rows) this.addRow(add(table, "tbody"), row);
    const where = filters.length ? ` where ${filters.map(([words]) => words).join(" and ")}` : "";
    const part = rows.length < matching.length ? `${count(start + 1)} to ${count(start + rows.length)} of ` : "";
    const total = `the ${count(matching.length)} row${matching.length === 1 ? "" : "s"}${where}`;
    const all = filters.length ? `, out of ${count(this.order.length)}` : "";
    const showing = `Showing ${part}${total}${all}, in order of ${this.columns[this.state.sortedBy].name}.`;
    this.element.querySelector(".position").textContent = rows.length ? showing : `There is no row${where}.`;
    this.previous.disabled = start === 0;
    this.next.disabled = start + rows.length >= matching.length;
    if (!Object.keys(changes).length) return;
    this.state.isUsed = true;
    history.replaceState({ ...history.state, [this.key]: this.state }, "");
  }

  addRow(body, row) {
    const line = add(body, "tr"), details = text(this.details, row);
    for (const column of this.columns) {
      const content = text(column, row), className = column.isVerdict ? `word ${wordOf(content)}` : column.levels ? "" : "number";
      const cell = add(line, "td", { textContent: content, className });
      if (!column.isVerdict) cell.dataset.name = column.name;
    }
    if (!details) return;
    add(add(body, "tr"), "td", { textContent: details, colSpan: this.columns.length, className: "details" });
  }
}

const tables = [...document.querySelectorAll(".rows")].map((element) => new RowTable(element));
// A link within the page starts a new entry in the history, with no state.
onhashchange = () => history.replaceState(Object.fromEntries(tables.map((table) => [table.key, table.state])), "");

// Paper cannot be unfolded, so it gets what a file of record needs. Long tables print only if they are open.
let openedForPrint = [];
onbeforeprint = () => {
  openedForPrint = [...document.querySelectorAll("details.printed:not([open])")];
  for (const fold of openedForPrint) fold.open = true;
};
onafterprint = () => openedForPrint.forEach((fold) => (fold.open = false));
for (const link of document.querySelectorAll('a[href="#words"], a[href="#record"]')) {
  link.onclick = () => void (document.querySelector(`${link.hash} details`).open = true);
}
