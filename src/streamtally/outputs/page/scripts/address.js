// The address holds the view: the question for the monitor in its query, and the reader's other
// choices in its fragment, which also a file has.

export const query = () => new URLSearchParams(location.search);
const choices = () => new URLSearchParams(location.hash.slice(1));

export const choice = (name) => choices().get(name);

function withValues(parameters, values) {
  for (const [name, value] of Object.entries(values)) {
    parameters.delete(name);
    for (const each of [value ?? ""].flat()) if (each !== "") parameters.append(name, each);
  }
  return parameters;
}

// A value that is null or empty takes its name out.
export function choose(values) {
  const address = new URL(location);
  address.hash = withValues(choices(), values);
  history.replaceState(null, "", address);
}

export const queryWith = (values) => withValues(query(), values);

export function ask(values) {
  const address = new URL(location);
  address.search = queryWith(values);
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

const QUESTION = ["since", "until", "where", "every", "baseline"];
export const hasQuestion = () => QUESTION.some((name) => query().get(name));
