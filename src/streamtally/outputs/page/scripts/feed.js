// Polls the monitor, and backs off when its answers are slow.

const PATIENCE = 60_000;

export class Refusal extends Error {}

async function get(path, parameters) {
  // A name and password in the page's own address may not be repeated in a request.
  const address = new URL(`${path}?${parameters}`, location.origin + location.pathname);
  const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  const body = await reply.json();
  if (reply.ok) return body;
  throw Object.assign(new Refusal(body.error), { final: reply.status === 400 });
}

// Keeps one answer fresh. It waits `rest` ms, or `ease` times as long as the answer took if longer.
export class Feed {
  constructor(path, { rest, ease = 0, onChange, onAsk }) {
    Object.assign(this, { path, rest, ease, onChange, onAsk });
    this.follow(null);
  }

  // Polls with these parameters, or stops for null. With `linger`, the old answer stays meanwhile.
  follow(parameters, linger = false) {
    const wanted = parameters ? String(parameters) : null;
    if (wanted === this.wanted) return;
    clearTimeout(this.timer);
    Object.assign(this, { wanted, error: null, turn: {} });
    if (!linger || wanted === null) this.answer = undefined;
    if (wanted !== null) this.fetch(this.turn);
  }

  async fetch(turn) {
    const started = performance.now();
    let { answer, error } = this;
    if (!document.hidden || answer === undefined) {
      this.onAsk?.();
      try {
        [answer, error] = [await get(this.path, this.wanted), null];
      } catch (caught) {
        error = caught;
      }
    }
    if (turn !== this.turn) return;
    Object.assign(this, { answer, error });
    const eased = Math.max(this.rest, Math.min(this.ease * (performance.now() - started), 120_000));
    const rest = error && !error.final ? Math.min(this.rest, 2000) : eased;
    this.timer = setTimeout(() => this.fetch(turn), rest);
    this.onChange();
  }
}
