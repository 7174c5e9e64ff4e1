// The URL holds the view. Its query is the question for the monitor. Its fragment has the reader's
// other choices, so that those also work in a file with no server.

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

// A value that is null or empty removes its parameter.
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
