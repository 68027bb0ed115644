// Keeps one answer up to date, with one request at a time.

const MOST_REQUESTS = 4; // A browser has six connections, and the poll must not wait for one.
const LONGEST_REST = 10_000; // Milliseconds.

let source; // A Server or a Report.
let reconnections = 0;
let requestsInFlight = 0;
const waitingQueries = new Set();

function startQueries() {
  for (const query of waitingQueries) {
    if (requestsInFlight === MOST_REQUESTS) return;
    waitingQueries.delete(query);
    query.send();
  }
}

class Query {
  answer = null;
  error = null;
  parameters = null; // Those of the answer.
  #wanted = null;
  #sent = null;
  #isInFlight = false;
  #isResting = false;

  // `ask` is a route, or a function that gives a promise for some parameters.
  constructor(ask, onAnswer = changed) {
    this.ask = typeof ask === "string" ? (parameters) => source.ask(ask, parameters) : ask;
    this.onAnswer = onAnswer;
  }

  // `version` is whatever changes when the same parameters would get another answer.
  want(parameters, version) {
    const key = JSON.stringify(parameters);
    this.#wanted = { parameters, key, version: `${reconnections} ${version}` };
    this.#consider();
  }

  forget() {
    this.#wanted = this.#sent = this.answer = this.error = null;
    waitingQueries.delete(this);
  }

  #consider() {
    if (!this.#wanted || this.#isInFlight) return;
    const isAsked = this.#wanted.key === this.#sent?.key;
    if (isAsked && (this.#isResting || this.#wanted.version === this.#sent.version)) return;
    waitingQueries.add(this);
    startQueries();
  }

  async send() {
    const sent = (this.#sent = this.#wanted);
    const start = performance.now();
    this.#isInFlight = true;
    requestsInFlight++;
    countOutstanding(1);
    const outcome = await this.ask(sent.parameters).then(
      (answer) => ({ answer, error: null, parameters: sent.parameters }),
      // What a lost server last said stays on the page.
      (error) => (error.status < 500 && error.status !== 401 ? { answer: null, error } : { error }),
    );
    this.#isInFlight = false;
    requestsInFlight--;
    if (this.#sent === sent) {
      Object.assign(this, outcome).onAnswer();
      this.#rest(performance.now() - start);
    }
    startQueries();
    this.#consider();
    countOutstanding(-1);
  }

  // A slow answer is renewed less often, so that following takes at most half of the time.
  #rest(milliseconds) {
    this.#isResting = true;
    setTimeout(
      () => {
        this.#isResting = false;
        if (this.error && this.error.status === undefined && this.#sent) this.#sent.version = null;
        this.#consider();
      },
      this.error ? LONGEST_REST : Math.min(LONGEST_REST, milliseconds),
    );
  }
}
