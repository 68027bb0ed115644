// The answers of src/view/answers.h, from the server that gave the page.

const LONGEST_ADDRESS = 2000; // Proxies refuse much more.
const POLL_SECONDS = 8; // A dead tunnel does not refuse; it says nothing.
const ANSWER_SECONDS = 300;

// [0, 3, 4, 5] is "0,3-5".
function asRanges(numbers) {
  const sorted = [...numbers].sort((a, b) => a - b);
  const parts = [];
  for (let first = 0, last = 0; first < sorted.length; first = ++last) {
    while (sorted[last + 1] === sorted[last] + 1) last++;
    parts.push(last > first ? `${sorted[first]}-${sorted[last]}` : sorted[first]);
  }
  return parts.join(",");
}

class Server {
  isLive = true;

  // Relative to the page, which a proxy may have put under a prefix, with or without a last slash.
  address(route) {
    const address = new URL(location.origin);
    address.pathname = `${location.pathname.replace(/\/$/, "")}/api/${route}`;
    address.searchParams.set("token", new URLSearchParams(location.search).get("token") ?? "");
    return address.href;
  }

  encode(parameters) {
    const form = new URLSearchParams();
    for (const [key, value] of Object.entries(parameters)) {
      if (value === undefined || value === false) continue;
      if (key === "runs" || key === "items") form.append(key, asRanges(value));
      else for (const item of [value].flat()) form.append(key, item === true ? 1 : item);
    }
    return form;
  }

  // The error of a refusal has its `status`.
  async ask(route, parameters) {
    const form = this.encode(parameters);
    const whole = `${this.address(route)}&${form}`;
    const signal = AbortSignal.timeout(1000 * (route === "runs" ? POLL_SECONDS : ANSWER_SECONDS));
    const reply = await (whole.length <= LONGEST_ADDRESS
      ? fetch(whole, { signal, cache: "no-store" })
      : fetch(this.address(route), { signal, method: "POST", body: form }));
    if (reply.ok) return reply.json();
    const { error } = await reply.json().catch(() => ({ error: reply.statusText }));
    throw Object.assign(new Error(error), { status: reply.status });
  }

  downloadPoints(parameters) {
    download(`${this.address("csv")}&${this.encode(parameters)}`, `${parameters.name}.csv`);
  }
}
