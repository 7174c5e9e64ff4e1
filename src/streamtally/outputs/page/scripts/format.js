// Numbers as text. What is undefined reads "n/a".

const defined = (write) => (value) => (Number.isFinite(value) ? write(value) : "n/a");

export const rate = defined((value) => value.toFixed(4));
// A share just below 1 is not rounded up to 100%.
export const percent = defined(
  (value) => `${(100 * (value < 1 ? Math.min(value, 0.999) : 1)).toFixed(1)}%`,
);
export const amount = defined((value) =>
  value > 0 && value < 0.1
    ? value.toPrecision(2)
    : value.toLocaleString("en", { maximumFractionDigits: 1 }),
);
export const interval = (ends) => (ends ? `${ends[0].toFixed(3)} to ${ends[1].toFixed(3)}` : "n/a");

export const FORMATS = {
  name: (text) => text ?? "(missing)",
  text: (text) => text ?? "(missing)",
  rate,
  bar: rate,
  guess: rate,
  interval,
  amount,
  share: percent,
  coverage: percent,
  signed: defined((value) => `${value < 0 ? "" : "+"}${value.toFixed(4)}`),
  p: defined((value) => (value < 1e-9 ? "<1e-9" : value.toPrecision(1))),
};
