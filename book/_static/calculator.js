// The calculator. report/calculator.py writes its form and data; a test holds its answers to the Python functions'.
(() => {
  const form = document.querySelector("form.calculator");
  const data = JSON.parse(form.querySelector("script").textContent);
  const field = (name) => form.elements[name];
  const shown = (x, digits = 3) => x.toLocaleString("en-US", { maximumSignificantDigits: digits });
  const whole = (x) => x.toLocaleString("en-US");
  const money = (x) =>
    data.currency + (/\p{L}$/u.test(data.currency) ? " " : "") + (x < 0.1 || x >= 100 ? shown(x, x < 1 ? 2 : 3) : x.toFixed(2));

  class Problem extends Error {}

  // Empty gives null. A k is 1,024 of tokens, and 1,000 of anything else.
  function read(name, example, { most = 1e12, k = 1000, needed = true } = {}) {
    const input = field(name);
    const text = input.value.toLowerCase().replace(/[\s$€£%]/g, "");
    if (!text && !needed) return null;
    const match = /^([1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?|\d+\.?\d*|\.\d+)(k?)$/.exec(text);
    const value = match ? Number(match[1].replaceAll(",", "")) * (match[2] ? k : 1) : NaN;
    if (value > 0 && value <= most && (k === 1000 || Number.isInteger(value))) return value;
    input.setAttribute("aria-invalid", "true");
    const range = most < 1e12 ? `above 0 and up to ${whole(most)}` : "above 0";
    throw new Problem(`${input.labels[0].textContent}: give a number ${range}, such as ${example}.`);
  }

  function offer(name, options) {
    const select = field(name), before = select.value;
    const same = (option, i) => option.value === options[i][0] && option.text === options[i][1];
    if (select.length === options.length && [...select.options].every(same)) return;
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    if (options.some(([value]) => value === before)) select.value = before;
  }

  function sessions(session, poolBytes, context) {
    let blocks = 0;
    for (const [groups, pageTokens, mostTokens, fixed] of session.groups) {
      blocks += groups * (Math.ceil(Math.min(context, mostTokens ?? context) / pageTokens) + fixed);
    }
    return Math.floor(Math.floor(poolBytes / session.block) / blocks);
  }

  function layoutName(copies, tp) {
    if (tp === 1) return copies === 1 ? "one copy" : `${copies} copies`;
    return copies === 1 ? `one copy over ${tp}` : `${copies} copies, each over ${tp}`;
  }

  function tell(name, value, text, note) {
    const output = field(name);
    output.dataset.value = value ?? "";
    output.value = text;
    output.nextElementSibling.textContent = note;
  }

  function answer() {
    const model = data.models[field("model").value], cards = Number(field("cards").value), cache = field("cache").value;
    offer("weights", Object.keys(model.weights).map((name) => [name, name.toUpperCase()]));
    const splits = Object.keys(model.sessions).map(Number).filter((tp) => tp <= cards);
    offer("layout", [["", "most sessions"], ...splits.map((tp) => [String(tp), layoutName(cards / tp, tp)])]);

    const context = read("context", "2K", { most: model.longest || 1e12, k: 1024 });
    const layouts = (field("layout").value ? [Number(field("layout").value)] : splits).map((tp) => {
      const { pool, tok_s } = model.weights[field("weights").value][tp], copies = cards / tp;
      const held = pool.map((bytes) => copies * sessions(model.sessions[tp][cache], bytes, context));
      return { name: layoutName(copies, tp), held, speed: tok_s[cache]?.[copies] };
    });
    const { name, held: [held, low, high], speed } = layouts.reduce((a, b) => (b.held[0] > a.held[0] ? b : a));
    if (!held) throw new Problem("Not one session fits. Choose more cards, narrower weights or a shorter context.");
    tell("sessions", held, whole(held), `${name}; ${whole(low)} to ${whole(high)} over the pool’s range`);

    const own = read("speed", "4000", { needed: false }), peak = own ?? speed;
    const range = data.interval.map((factor) => shown(factor * speed)).join(" to ");
    form.querySelector("#speed-evidence").textContent = own ? "your figure" : "predicted";
    tell("tok_s", peak, `${shown(peak, own ? 9 : 3)} tok/s`, own ? "all users together" : `on short requests; likely ${range}`);

    const monthly = cards * read("price", "1400"), share = read("utilization", "30", { most: 100 }) / 100;
    const cost = (monthly * 1e6) / (peak * share * data.seconds);
    tell("cost", cost, money(cost), `${money(cost * share)} at full use`);

    const api = read("api", "2.5", { needed: false });
    if (!api) return tell("even", null, "–", "Give the API’s price.");
    const tokens = (monthly / api) * 1e6, even = tokens / peak / data.seconds;
    const verdict = even > 1 ? "more than these cards can write" : `so ${even <= share ? "the server" : "the API"} is cheaper at yours`;
    tell("even", even, even > 1 ? "never" : `${shown(100 * even)}% utilization`, `${shown(tokens / 1e6)} million tokens a month, ${verdict}`);
  }

  function update() {
    const alert = form.querySelector(".problem");
    alert.textContent = "";
    for (const input of form.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
    for (const output of form.querySelectorAll("output")) tell(output.name, null, "–", "");
    try {
      answer();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      alert.textContent = error.message;
    }
  }

  offer("model", Object.keys(data.models).map((title) => [title, title]));
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
})();
