// The calculator's form: it reads the fields, shows the answers, and keeps the fields in the page's address.
const form = document.querySelector("form.calculator");
const data = JSON.parse(form.querySelector("script").textContent);
const fields = [...form.querySelectorAll("input, select")];
const field = (name) => form.elements[name];
const price = (amount) => money(amount, data.currency);
const exact = (value) => significant(value, 15);

const HARDWARE = ["model", "quantization", "gpus", "layout", "kv"]; // an own throughput holds only for these
const LENGTH = { example: "8192 or 8K", units: { k: 2 ** 10, m: 2 ** 20 }, integer: true };
const COUNT = { example: "50", units: { k: 1e3 }, integer: true, most: 1e9 };
const asTokens = (value) => counted(value, "token");
const asPrice = (value) => withCurrency(exact(value).replace(/\.\d$/, "$&0"), data.currency);
const API_PRICE = { example: "0.25", small: true, as: asPrice };
// How to read each number, how to repeat it, and what it means to leave it empty.
const NUMBERS = {
  users: { ...COUNT, as: (value) => counted(value, "user") },
  hourly: { example: "30", as: (value) => `${exact(value)} an hour` },
  hours: { example: "176", units: { h: 1 }, most: data.hoursPerMonth, as: (value) => `${exact(value)} hours` },
  tokens: { example: "500M or 2B", units: { k: 1e3, m: 1e6, b: 1e9 }, as: asTokens },
  utilization: { parse: parsePercentage, example: "30%", as: (value) => `${significant(100 * value, 9)}%` },
  concurrency: { ...COUNT, as: (value) => `${whole(value)} in flight` },
  prompt: { ...LENGTH, as: asTokens },
  cached: { ...LENGTH, zero: true, as: asTokens, empty: "Nothing is cached" },
  output: { ...LENGTH, as: asTokens },
  context: { ...LENGTH, as: asTokens, empty: "Empty: prompt plus output" },
  speed: { example: "1500", units: { k: 1e3, "tok/s": 1 }, as: (value) => `${exact(value)} tok/s`, empty: "Empty: predicted" },
  price: { example: "1400 or 1.4k", units: { k: 1e3 }, as: asPrice },
  api_input: { ...API_PRICE, empty: "Empty: no API" },
  api_cached: { ...API_PRICE, zero: true, empty: "Empty: the input price" },
  api_output: { ...API_PRICE, empty: "Empty: no API" },
};

function complain(message, name) {
  const line = document.createElement("li");
  line.textContent = name ? `${field(name).previousElementSibling.textContent}: ${message}` : message;
  form.querySelector(".problem").append(line);
  if (name) field(name).setAttribute("aria-invalid", "true");
}

// Returns a field's number: null if an optional one is empty, and undefined after a complaint.
function readNumber(input) {
  const rule = NUMBERS[input.name];
  const typed = input.value.trim();
  try {
    if (!typed && !rule.empty) throw new Problem(`give a number, such as ${rule.example}.`);
    const value = typed ? (rule.parse ?? parseNumber)(typed, rule) : null;
    input.nextElementSibling.textContent = typed ? `Read as ${rule.as(value)}` : rule.empty;
    return value;
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    complain(error.message, input.name);
    return undefined;
  }
}

function readChoice(select) {
  if (!select.selectedOptions[0].disabled) return select.value;
  complain(`the address gives ${quoted(select.value)}, which is not in the list. Choose one that is.`, select.name);
  return undefined;
}

function readFields() {
  const given = {};
  for (const one of fields) {
    const label = one.closest("label");
    label.hidden = Boolean(label.dataset.demand) && label.dataset.demand !== field("demand").value;
    if (!label.hidden) given[one.name] = one.matches("select") ? readChoice(one) : readNumber(one);
  }
  return given;
}

// Returns the kinds of replica into which the model can be split on so many GPUs.
// The step times of expert parallelism hold only if every GPU has a request.
function layoutsOf(model, gpus, concurrency = Infinity) {
  const fills = ({ gpus: size, dp }) => (dp > 1 ? size === gpus && size <= concurrency : size <= gpus);
  return Object.keys(model.footprints).filter((layout) => fills(data.replicas[layout]));
}

// Complains of fields that do not go together. One that was not understood is undefined, and fails no comparison.
function checkTogether(given) {
  if (given.cached > given.prompt) complain("it is longer than the whole prompt, which includes it.", "cached");
  for (const [name, other] of [["api_input", "api_output"], ["api_output", "api_input"]]) {
    if (given[name] === null && given[other]) complain("give this price too, or empty both to leave out the API.", name);
  }
  if (!given.model) return;
  const model = data.models[given.model];
  const limit = `${model.title} takes at most ${asTokens(model.longest)}`;
  if (model.longest && given.prompt + given.output > model.longest) complain(`${limit} of prompt and output together.`, "prompt");
  if (model.longest && given.context > model.longest) complain(`${limit}.`, "context");
  if (given.quantization && !model.quantizations[given.quantization]) {
    const listed = Object.keys(model.quantizations).join(" or ").toUpperCase();
    complain(`no ${given.quantization.toUpperCase()} checkpoint of ${model.title} is listed. Choose ${listed}.`, "quantization");
  }
  if (given.layout && given.gpus && !layoutsOf(model, Number(given.gpus)).includes(given.layout)) {
    const split = `${model.title} cannot run as ${given.layout.toUpperCase()} on ${counted(given.gpus, "GPU")}`;
    complain(`${split}. Choose another, or “Best for this load”.`, "layout");
  } else if (given.layout && given.concurrency < data.replicas[given.layout].dp) {
    complain("with expert parallelism, give at least one request for each GPU.", "concurrency");
  }
}

// Shows a result. `figures` go into the element at full precision.
function tell(name, text, note, figures = {}) {
  const output = field(name);
  output.value = text;
  output.nextElementSibling.textContent = note;
  output.dataset.figures = JSON.stringify(figures);
}

function tellDeployment(deployment, server, load, ownSpeed) {
  const { layout, replicas, throughput, ttft, tpot, running } = deployment;
  const each = layout === "1gpu" ? "on one GPU" : `with ${layout.toUpperCase()}`;
  field("layout").nextElementSibling.textContent = `${counted(replicas, "replica")}${replicas > 1 ? ", each" : ""} ${each}`;
  field("kv").nextElementSibling.textContent = field("kv").value ? "" : `This checkpoint uses ${server.kvDtype.toUpperCase()}`;

  const [capacity, low, high] = deployment.capacity;
  const caching = `prefix caching ${server.model.prefixCaching ? "on" : "off"}`;
  const basis = `Of ${asTokens(server.context)} each, with vLLM’s defaults (${caching}). Likely ${whole(low)} to ${whole(high)}.`;
  tell("capacity", counted(capacity, "request"), basis, { capacity, layout });

  if (ownSpeed) {
    tell("tok_s", `${exact(ownSpeed)} tok/s`, "Of all users together, prefill included.", { output_tok_s: ownSpeed });
    for (const name of ["ttft", "tpot"]) tell(name, "–", "Not predicted for a throughput of your own.");
    return;
  }
  tell("tok_s", `${significant(throughput, 2)} tok/s`, "Of all users together, prefill included.", { output_tok_s: throughput });
  let wait = `The time to the first token, at a concurrency of ${whole(load.concurrency)}.`;
  if (Math.round(running) < load.concurrency) wait += ` Only ${whole(running)} can run at once, and the others queue.`;
  tell("ttft", `${significant(ttft, 2)} ms`, wait, { mean_ttft_ms: ttft });
  if (tpot) {
    tell("tpot", `${significant(tpot, 2)} ms`, `The time per output token: each user gets ${significant(1000 / tpot, 2)} tok/s.`, { mean_tpot_ms: tpot });
  }
}

// Returns the requests of a month, and the hours in which they arrive.
function trafficOf(given, throughput) {
  if (given.demand === "users") return { requests: given.users * given.hourly * given.hours, hours: given.hours };
  const tokens = given.demand === "tokens" ? given.tokens : given.utilization * throughput * 3600 * data.hoursPerMonth;
  return { requests: tokens / given.output, hours: data.hoursPerMonth };
}

function tellBreakEven(given, month, traffic) {
  if (!month.api) {
    tell("even", "–", "Give the API’s prices.");
    return;
  }
  const figures = { break_even_requests: month.evenRequests, break_even_utilization: month.evenUtilization, api_monthly_cost: month.api };
  const volume = `${counted(month.evenRequests, "request")} a month`;
  if (month.evenUtilization * data.hoursPerMonth > traffic.hours) {
    const when = given.demand === "users" ? " in the working hours" : "";
    tell("even", "Never", `It would take ${volume}, which is more than these GPUs can serve${when}.`, figures);
    return;
  }
  const needed = `${percent(month.evenUtilization)} utilization`;
  if (given.demand === "users") {
    const users = Math.ceil((given.users * month.evenRequests) / traffic.requests);
    tell("even", counted(users, "user"), `That is ${volume}, or ${needed}.`, figures);
  } else {
    tell("even", needed, `That is ${volume}, or ${significant((month.evenRequests * given.output) / 1e6)}M output tokens.`, figures);
  }
}

function tellCosts(given, month, traffic) {
  const millions = (traffic.requests * given.output) / 1e6;
  const api = month.api ? ` The API charges ${price(month.api / millions)} for the same requests.` : "";
  const costs = { cost: month.perMillion, monthly_cost: month.selfHosted };
  tell("cost", price(month.perMillion), `Prompts included, for ${significant(millions)}M output tokens a month.${api}`, costs);
  let busy = "The demand is taken to be even over the month. Peak hours can take more GPUs.";
  if (given.demand === "users") busy = `In the working hours it is ${percent(month.demand / month.servers)}.`;
  tell("busy", percent(month.utilization), busy, { utilization: month.utilization, deployments: month.servers });
  tellBreakEven(given, month, traffic);

  const sentences = [];
  if (month.servers > 1) {
    const excess = `The demand is ${percent(month.demand)} of what ${counted(given.gpus, "GPU")} can serve`;
    sentences.push(`${excess}, so the costs are for ${counted(month.servers * given.gpus, "GPU")}.`);
  }
  sentences.push(`Self-hosting costs ${price(month.selfHosted)} a month.`);
  if (month.api) {
    sentences.push(`The API costs ${price(month.api)}, so ${month.selfHosted <= month.api ? "self-hosting" : "the API"} is cheaper.`);
  }
  form.querySelector(".verdict").textContent = sentences.join(" ");
}

function answer(given) {
  const { prompt, output, concurrency } = given;
  const cached = given.cached ?? 0;
  const load = { prompt, cached, output, concurrency, prefilled: Math.max(1, prompt - cached) };
  const model = data.models[given.model];
  const quantization = model.quantizations[given.quantization];
  const gpus = Number(given.gpus);
  const server = { model, quantization, gpus, kvDtype: given.kv || quantization.kvDtype, context: given.context ?? prompt + output };

  const layouts = given.layout ? [given.layout] : layoutsOf(model, gpus, concurrency);
  const deployments = layouts.map((layout) => deploy(data, server, layout, load)).filter(Boolean);
  if (!deployments.length) {
    const remedy = "Give each replica more GPUs, or choose a smaller quantization or a shorter prompt.";
    complain(`${model.title} does not fit with even one request of ${asTokens(prompt + output)}. ${remedy}`);
    return;
  }
  const deployment = best(deployments);
  tellDeployment(deployment, server, load, given.speed);

  const throughput = given.speed ?? deployment.throughput;
  const traffic = trafficOf(given, throughput);
  const api = given.api_input && { input: given.api_input, cached: given.api_cached ?? given.api_input, output: given.api_output };
  tellCosts(given, bill(data, traffic, load, throughput, gpus * given.price, api), traffic);
}

function update() {
  for (const one of form.querySelectorAll("label small, .problem, .verdict")) one.replaceChildren();
  for (const one of fields) one.removeAttribute("aria-invalid");
  for (const output of form.querySelectorAll("output")) tell(output.name, "–", "");
  const given = readFields();
  checkTogether(given);
  field("tok_s").closest("div").querySelector(".evidence").textContent = given.speed ? "your figure" : "predicted";
  if (!form.querySelector(".problem li")) answer(given);
}

// A choice that the list lacks joins it as text, so that it is reported and not replaced by another.
function restore(address) {
  for (const one of fields.filter(({ name }) => address.has(name))) {
    const value = address.get(one.name);
    one.value = value;
    if (one.matches("select") && one.selectedIndex < 0) {
      one.add(Object.assign(new Option(value, value, false, true), { disabled: true }));
    }
  }
}

form.addEventListener("input", (event) => {
  const stale = HARDWARE.includes(event.target.name) && field("speed").value;
  if (stale) field("speed").value = "";
  update();
  if (stale) field("speed").nextElementSibling.textContent = `Cleared: ${quoted(stale)} was for another server`;
  history.replaceState(null, "", `?${new URLSearchParams(fields.map(({ name, value }) => [name, value]))}`);
});
form.addEventListener("submit", (event) => event.preventDefault());
restore(new URLSearchParams(location.search));
update();
