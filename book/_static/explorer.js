// The results explorer. report/explorer_form.py writes its controls and data; Plotly draws the chart.
// Names come from users and sources, so they enter the page only as text nodes, and Plotly only escaped.
(() => {
  const root = document.querySelector(".explorer");
  const find = (selector) => root.querySelector(selector);
  const form = find("form");
  const chart = find(".chart");
  const details = find(".details");
  const filters = [...form.querySelectorAll("select[data-column]")];
  const controls = [...root.querySelectorAll("select, input")];

  const NOT_STATED = "Not stated";
  const PAGE_ROWS = 12;
  // Okabe and Ito's colours, as in the report's other charts. Rarer values share the grey.
  const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#B8A900"];
  const GREY = "#8a8a8a";
  const SYMBOLS = { measured: "circle", published: "diamond", imported: "square" };
  const FORMULA = /^\s*(?![+-]?[\d.]+%?$)[=+@-]/; // as in sheets.py

  // The data

  const columns = JSON.parse(find("script[type='application/json']").textContent);
  const names = Object.keys(columns);
  const results = columns.evidence.rows.map((_, row) =>
    Object.fromEntries(names.map((name) => [name, columns[name].values[columns[name].rows[row]]])),
  );
  const entries = new Map([...root.querySelectorAll(".entries a")].map((link) => [link.dataset.source, link.href]));
  const axisTitles = new Map([...form.elements.x.options].map((option) => [option.value, option.text]));

  const whole = (value) => value.toLocaleString("en-US");
  const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
  const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);
  const category = (result, column) => (column === "quantization" ? result[column]?.toUpperCase() : result[column]) || NOT_STATED;
  const valueOf = (result, axis) => (axis === "title" ? category(result, axis) : result[axis]);
  const has = (result, axis) => valueOf(result, axis) != null;
  const address = (result) => (result.link ? URL.parse(result.link, location.href)?.href : entries.get(result.source ?? "")) ?? "";

  function figure(result, axis) {
    const value = valueOf(result, axis);
    if (typeof value !== "number") return value ?? "–";
    const digits = Math.abs(value) >= 1 ? { maximumFractionDigits: Math.abs(value) >= 100 ? 0 : 1 } : {};
    const text = value.toLocaleString("en-US", Math.abs(value) < 10 ? { maximumSignificantDigits: 3 } : digits);
    const isSetting = form.querySelector(`optgroup[label=Settings] [value=${axis}]`);
    return result.approximate && !isSetting ? `≈${text}` : text;
  }

  const configuration = (result) => joined([result.title ?? "Model not stated", result.label]);

  function hardware(result) {
    const gpus = result.gpus && result.gpu_title ? `${result.gpus} × ${result.gpu_title}` : result.gpu_title;
    const cap = result.power_cap_w && `capped at ${result.power_cap_w} W`;
    return joined([gpus, cap, joined([result.engine_title, result.engine_version], " ")]);
  }

  function load(result) {
    const named = (amount) => result.workload?.includes(`${whole(amount)} `); // a source's own words may give it
    return joined([
      result.workload,
      result.input_len && !named(result.input_len) && count(result.input_len, "prompt token"),
      result.output_len && !named(result.output_len) && count(result.output_len, "output token"),
      result.concurrency && !result.workload?.includes("concurrency") && `concurrency ${whole(result.concurrency)}`,
      result.rate && `${result.rate} requests/s`,
      result.baseline && `baseline: ${result.baseline}`,
    ]);
  }

  function cautions(result) {
    const inferred = result.speculative === "none" ? result.inferred?.replace("speculative", "no speculative") : result.inferred;
    return joined([inferred && `inferred: ${inferred}`, result.random_weights && "random weights", result.problems], "; ");
  }

  const searchTexts = new Map();
  function searchText(result) {
    if (!searchTexts.has(result)) {
      const parts = [configuration(result), result.checkpoint, hardware(result), load(result)];
      searchTexts.set(result, joined(parts).toLowerCase());
    }
    return searchTexts.get(result);
  }

  function tally(some, column) {
    const counts = new Map();
    for (const result of some) counts.set(category(result, column), (counts.get(category(result, column)) ?? 0) + 1);
    return counts;
  }

  // The page

  function element(tag, content, properties = {}) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...[content].flat().filter(Boolean));
    return made;
  }

  const small = (text) => text && element("small", text);

  function mark(result) {
    const badge = element("a", result.origin, { className: `evidence ${result.evidence}`, title: result.note ?? "" });
    if (address(result)) badge.href = address(result);
    return badge;
  }

  let view; // the axes, and the results that are plotted and listed
  let order = { axis: "y", descending: true };
  let rowsShown = PAGE_ROWS;

  function update() {
    const { x, y } = Object.fromEntries(new FormData(form));
    const chosen = filters.filter((filter) => filter.value).map((filter) => [filter.dataset.column, filter.value]);
    const words = form.elements.words.value.toLowerCase().split(/[\s,;]+/).filter(Boolean);
    const matching = results.filter(
      (result) =>
        chosen.every(([column, value]) => category(result, column) === value) &&
        words.every((word) => searchText(result).includes(word)),
    );
    const plotted = matching.filter((result) => has(result, x) && has(result, y));
    view = { x, y, plotted, listed: find("[name=rows]").value === "all" ? matching : plotted };
    rowsShown = PAGE_ROWS;
    countOptions(form.elements.y, matching);
    countOptions(form.elements.x, matching.filter((result) => has(result, y)));
    find(".status").textContent = status(matching.length, plotted.length);
    find(".download").textContent = `Download ${count(view.listed.length, "result")} as CSV`;
    find(".download").disabled = !view.listed.length;
    drawTable();
    drawChart();
    saveState();
  }

  function countOptions(select, some) {
    for (const option of select.options) {
      const amount = some.reduce((sum, result) => sum + has(result, option.value), 0);
      option.text = `${axisTitles.get(option.value)} · ${count(amount, "result")}`;
    }
  }

  function status(matching, plotted) {
    if (!matching) return "No result matches these filters.";
    const lead = `${whole(matching)} of ${count(results.length, "result")} ${matching === 1 ? "matches" : "match"} the filters`;
    if (plotted === matching) return `${lead}. The chart shows ${matching === 1 ? "it" : "them all"}.`;
    if (plotted) return `${lead}. The chart shows the ${whole(plotted)} with a value on both axes.`;
    return `${lead}, but none has a value on both axes. The lists of the axes show how many results each choice has.`;
  }

  function drawTable() {
    const axis = view[order.axis];
    const sorted = view.listed.toSorted((first, second) => {
      const [a, b] = [valueOf(first, axis), valueOf(second, axis)];
      if (a == null || b == null) return (a == null) - (b == null);
      return ((a > b) - (a < b)) * (order.descending ? -1 : 1);
    });
    const rows = sorted.slice(0, rowsShown).map((result) =>
      element("tr", [
        element("td", [configuration(result), small(hardware(result)), small(load(result)), small(cautions(result))]),
        element("td", figure(result, view.y), { className: "n" }),
        element("td", figure(result, view.x), { className: "n" }),
        element("td", [mark(result), small(result.source)]),
      ]),
    );
    find("tbody").replaceChildren(...rows);
    find(".sheet").hidden = !rows.length;
    for (const button of root.querySelectorAll("th button")) {
      const sorts = button.dataset.axis === order.axis;
      button.textContent = axisTitles.get(view[button.dataset.axis]) + (sorts ? (order.descending ? " ↓" : " ↑") : "");
      button.parentElement.ariaSort = sorts ? (order.descending ? "descending" : "ascending") : null;
    }
    find(".more").textContent = `Show more (${whole(rows.length)} of ${whole(sorted.length)} shown)`;
    find(".more").hidden = rows.length === sorted.length;
  }

  // The chart

  const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  function axisLayout(axis) {
    const layout = { title: { text: escaped(axisTitles.get(axis)), standoff: 6 }, automargin: true, gridcolor: "#8884", zeroline: false };
    if (axis === "title") return { ...layout, type: "category", categoryorder: "category ascending", tickfont: { size: 10 } };
    // A logarithmic axis would drop zeros, so an axis that has any stays linear.
    const logarithmic = form.elements.scale.value === "log" && view.plotted.every((result) => result[axis] > 0);
    return { ...layout, type: logarithmic ? "log" : "linear", tickformat: ",~g", minorloglabels: "complete" };
  }

  function drawChart() {
    const column = form.elements[form.elements.colour.value].dataset.column;
    const ranked = [...tally(view.plotted, column)].sort((a, b) => b[1] - a[1]).map(([name]) => name);
    const colours = new Map(ranked.slice(0, COLOURS.length).map((name, rank) => [name, COLOURS[rank]]));
    const rest = ranked.length - colours.size;
    const keys = [...colours, ...(rest ? [[rest === 1 ? ranked.at(-1) : `${rest} others`, GREY]] : [])];
    const swatch = (colour) => element("span", "●", { style: `color: ${colour}` });
    find(".colours").replaceChildren(...keys.map(([name, colour]) => element("li", [swatch(colour), ` ${name}`])));

    // One trace for each look: Plotly styles those much faster than single markers.
    const looks = Map.groupBy(view.plotted, (result) => {
      const symbol = SYMBOLS[result.origin] + (result.problems ? "-open" : "");
      return `${colours.get(category(result, column)) ?? GREY} ${symbol}`;
    });
    const traces = [...looks].map(([look, some]) => ({
      type: "scatter",
      mode: "markers",
      hoverinfo: "none",
      x: some.map((result) => (view.x === "title" ? escaped(valueOf(result, view.x)) : result[view.x])),
      y: some.map((result) => result[view.y]),
      marker: { color: look.split(" ")[0], symbol: look.split(" ")[1], size: 8, opacity: 0.8 },
    }));
    view.byTrace = [...looks.values()];
    const style = getComputedStyle(root);
    const layout = {
      xaxis: axisLayout(view.x),
      yaxis: axisLayout(view.y),
      font: { color: style.color, family: style.fontFamily, size: 12 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 10, r: 10, t: 10, b: 10 },
      showlegend: false,
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must scroll the page
    };
    details.hidden = true;
    chart.ariaLabel = `${axisTitles.get(view.y)} against ${axisTitles.get(view.x)}. The table below lists the same results.`;
    Plotly.react(chart, traces, layout, { displayModeBar: false, responsive: true, showTips: false });
  }

  let byMouse = true;
  const resultAt = ({ points: [point] }) => view.byTrace[point.curveNumber][point.pointNumber];

  // Beside the mouse, or beneath the chart on a touch screen, where the link in it can be tapped.
  function showDetails(event) {
    const result = resultAt(event);
    const figures = [view.y, view.x].filter((axis) => axis !== "title");
    details.replaceChildren(
      element("strong", configuration(result)),
      ...figures.map((axis) => element("div", `${axisTitles.get(axis)}: ${figure(result, axis)}`)),
      ...[hardware(result), load(result), cautions(result), result.note].filter(Boolean).map(small),
      element("div", [mark(result), " ", joined([result.source, result.repeats > 1 && `mean of ${result.repeats} repeats`])]),
    );
    details.hidden = false;
    details.classList.toggle("floating", byMouse);
    if (!byMouse) return details.scrollIntoView({ block: "nearest" });
    const box = chart.getBoundingClientRect();
    const [left, top] = [event.event.clientX - box.left, event.event.clientY - box.top];
    details.style.left = `${Math.max(0, Math.min(left + 12, box.width - details.offsetWidth))}px`;
    details.style.top = `${top > box.height / 2 ? top - details.offsetHeight - 12 : top + 12}px`;
  }

  // The download

  function csvCell(value) {
    if (typeof value !== "string") return String(value ?? "");
    const text = FORMULA.test(value) ? `'${value}` : value;
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  }

  function download() {
    const kept = names.filter((name) => name === "link" || view.listed.some((result) => (result[name] ?? "") !== ""));
    const rows = view.listed.map((result) => kept.map((name) => (name === "link" ? address(result) : result[name])));
    const text = [kept, ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
    // Without the byte order mark, Excel misreads all but ASCII.
    const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
    element("a", [], { href, download: "inferbook-results.csv" }).click();
  }

  // The address holds every choice that differs from the default, so that a view can be shared and returned to.

  function saveState() {
    const changed = controls.filter((control) => control.value !== defaults.get(control));
    const query = String(new URLSearchParams(changed.map((control) => [control.name, control.value])));
    history.replaceState(null, "", location.pathname + (query && `?${query}`) + location.hash);
  }

  function restoreState() {
    const query = new URLSearchParams(location.search);
    for (const control of controls.filter(({ name }) => query.has(name))) {
      const value = query.get(control.name);
      const offered = !control.options || [...control.options].some((option) => option.value === value);
      // A filter that this report lacks still applies, or the page would pass off other results as the shared ones.
      if (!offered && filters.includes(control)) control.add(new Option(value, value));
      if (offered || filters.includes(control)) control.value = value;
    }
  }

  for (const filter of filters) {
    const values = [...tally(results, filter.dataset.column).keys()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    filter.append(...values.map((value) => new Option(value, value)));
  }
  const defaults = new Map(controls.map((control) => [control, control.value]));
  restoreState();
  update();

  root.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  find(".reset").addEventListener("click", () => {
    for (const control of controls) control.value = defaults.get(control);
    update();
  });
  find(".download").addEventListener("click", download);
  find(".more").addEventListener("click", () => {
    rowsShown *= 4;
    drawTable();
  });
  for (const button of root.querySelectorAll("th button")) {
    button.addEventListener("click", () => {
      order = { axis: button.dataset.axis, descending: order.axis !== button.dataset.axis || !order.descending };
      drawTable();
    });
  }
  for (const type of ["pointerdown", "pointermove"]) {
    chart.addEventListener(type, (event) => { byMouse = event.pointerType === "mouse"; }, true);
  }
  chart.on("plotly_hover", showDetails);
  chart.on("plotly_unhover", () => { details.hidden ||= byMouse; });
  chart.on("plotly_click", (event) => {
    if (byMouse && address(resultAt(event))) location.assign(address(resultAt(event)));
    else showDetails(event);
  });
  let textColour = getComputedStyle(root).color;
  new MutationObserver(() => {
    if (textColour !== getComputedStyle(root).color) drawChart();
    textColour = getComputedStyle(root).color;
  }).observe(document.documentElement, { attributeFilter: ["data-theme"] });
})();
