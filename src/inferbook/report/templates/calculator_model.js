// The sums that remain after report/calculator_data.py. A browser test holds each to the Python function that it names.

// Returns the value at x on the line through the two nearest points.
function interpolate(xs, ys, x) {
  let right = 1;
  while (right < xs.length - 1 && xs[right] < x) right += 1;
  const slope = (ys[right] - ys[right - 1]) / (xs[right] - xs[right - 1]);
  return ys[right - 1] + slope * (x - xs[right - 1]);
}

function interpolateTable(rows, columns, table, row, column) {
  return interpolate(rows, table.map((values) => interpolate(columns, values, column)), row);
}

// Returns the requests of `context` tokens that one KV cache holds, unrounded, as sizing.capacity.sessions.
function requestsHeld([blockBytes, ...groups], cacheBytes, context) {
  let blocks = 0;
  for (const [count, pageTokens, mostTokens, fixedPages] of groups) {
    const keptTokens = Math.min(context, mostTokens ?? context);
    blocks += count * (Math.ceil(keptTokens / pageTokens) + fixedPages);
  }
  return Math.floor(cacheBytes / blockBytes) / blocks;
}

// Returns the seconds of a step that advances `batch` requests and prefills `chunk` tokens, as sizing.speed.step.step.
function stepSeconds({ grid, engine }, { steps, attention, launch }, load, batch, chunk) {
  let microseconds = interpolate(grid.batches, steps.decode, batch);
  if (chunk) {
    const wholeChunk = interpolate(grid.lengths, attention.prefill, load.prompt - load.prefilled / 2);
    microseconds = interpolateTable(grid.mixedBatches, grid.chunks, steps.mixed, batch, chunk);
    microseconds += (wholeChunk * chunk) / engine.batchTokens;
  }
  if (batch) {
    const context = load.prompt + load.output / 2;
    microseconds += interpolateTable(grid.cacheBatches, grid.lengths, attention.decode, batch, context);
  }
  return (chunk ? (microseconds ** 4 + launch ** 4) ** 0.25 : microseconds) / 1e6;
}

// Counts the steps in which a batch of requests is served under a steady load, as sizing.speed.waves._wave.
function countSteps(engine, load, batch) {
  const promptSteps = load.prefilled / engine.batchTokens;
  const own = Math.ceil(promptSteps);
  const decode = load.output - 1;
  const bunch = Math.min(batch, Math.max(batch ** engine.bunch, batch / load.output));
  const bunchSteps = Math.max(own, bunch * promptSteps);
  const mixed = (bunchSteps * batch) / bunch;
  const firstMixed = Math.max(own + Math.min(engine.stepsBehind, (bunchSteps - own) / 2), mixed - decode);
  const inProgress = Math.min(1, Math.max(0, batch - 1), decode);
  const all = Math.max(mixed, firstMixed + inProgress + decode);
  return {
    decoding: decode ? (batch * decode) / (all - own) : 0,
    mixed,
    plain: all - mixed,
    firstMixed,
    firstPlain: Math.min(inProgress, all - mixed),
    interrupted: Math.min(decode, mixed - firstMixed),
  };
}

// Returns the output tok/s and the mean latencies in ms, as sizing.speed.waves.speeds.
function speeds(data, times, load, { engines, stages, mostRunning }) {
  const offered = Math.max(1, load.concurrency / engines);
  const running = Math.min(offered, data.engine.sequences, mostRunning);
  const busyStages = Math.min(stages, running);
  const batch = running / busyStages;
  const count = countSteps(data.engine, load, batch);

  const stall = busyStages ** data.engine.pipelineStall;
  const mixedStep = stall * stepSeconds(data, times, load, count.decoding, (batch * load.prefilled) / count.mixed);
  const plainStep = stall * stepSeconds(data, times, load, count.decoding, 0);
  const outside = interpolate(data.grid.lengths, data.engine.outsideSeconds, load.prompt);
  const wave = count.mixed * mixedStep + count.plain * plainStep + outside;
  const queued = (offered / running - 1) * wave;
  const decode = load.output - 1;
  return {
    throughput: ((load.concurrency / offered) * running * load.output) / wave,
    ttft: 1000 * (queued + outside + count.firstMixed * mixedStep + count.firstPlain * plainStep),
    tpot: decode ? (1000 * (count.interrupted * mixedStep + (decode - count.interrupted) * plainStep)) / decode : null,
    running: (load.concurrency / offered) * running,
  };
}

// Returns the capacity and speeds of `gpus` GPUs in replicas of one kind, or null if no request fits.
function deploy(data, { model, quantization, kvDtype, gpus, context }, layout, load) {
  const replica = data.replicas[layout];
  const footprint = model.footprints[layout][kvDtype];
  const [likelyBytes, , mostBytes] = quantization.pools[layout];
  if (requestsHeld(footprint.running, mostBytes, load.prompt + load.output) < 1) return null;

  const engines = (gpus / replica.gpus) * replica.dp;
  const held = (bytes) => engines * Math.floor(requestsHeld(footprint.reserved, bytes, context));
  const steps = quantization.steps[replica.pp > 1 ? "1gpu" : layout];
  const times = { steps, attention: model.attention[replica.tp][kvDtype], launch: model.launchMicroseconds };
  const mostRunning = requestsHeld(footprint.running, mostBytes, load.prompt + Math.floor(load.output / 2));
  const sure = engines * Math.floor(requestsHeld(footprint.running, likelyBytes, load.prompt + load.output));
  return {
    layout,
    replicas: gpus / replica.gpus,
    capacity: quantization.pools[layout].map(held),
    holdsLoad: sure >= load.concurrency,
    ...speeds(data, times, load, { engines, stages: replica.pp, mostRunning }),
  };
}

// Returns the deployment that `plan` prefers at one price: the fastest, among those that hold the load if any does.
function best(deployments) {
  const holding = deployments.filter((one) => one.holdsLoad);
  const candidates = holding.length ? holding : deployments;
  return candidates.reduce((first, other) => (other.throughput > first.throughput ? other : first));
}

// Returns a month's figures for `requests` that arrive during `hours`, as analysis.tables.economics.bill.
function bill(data, { requests, hours }, load, throughput, monthlyCost, api) {
  const requestHours = load.output / throughput / 3600;
  const demand = (requests * requestHours) / hours;
  const servers = Math.ceil(demand * (1 - 1e-12));
  const month = {
    demand,
    servers,
    utilization: (requests * requestHours) / data.hoursPerMonth / servers,
    selfHosted: servers * monthlyCost,
    perMillion: (1e6 * servers * monthlyCost) / (requests * load.output),
  };
  if (!api) return month;
  const apiRequest = ((load.prompt - load.cached) * api.input + load.cached * api.cached + load.output * api.output) / 1e6;
  const evenRequests = monthlyCost / apiRequest;
  const evenUtilization = (evenRequests * requestHours) / data.hoursPerMonth;
  return { ...month, api: requests * apiRequest, evenRequests, evenUtilization };
}
