// Fetches the server's pages with the token, lays each over the last, and posts to the API.
// It writes no markup of its own, so no text can become markup here.

/** The shortest pause between two looks, in milliseconds. A page that is slow to make gets a longer one. */
const PAUSE = 600;
/** How long the buttons of held calls rest after the list has moved, so that no click lands on another call. */
const SETTLE = 600;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [side, view, gate, toast] = [byId("side"), byId("view"), byId("gate"), byId("toast")];

/** What each part shows. @type {Map<HTMLElement, {path: string, version: string, markup: string}>} */
const shown = new Map();
let round = 0;
let timer = 0;

class Refused extends Error {}

/** @param {string} path @param {RequestInit} options @param {Record<string, string>} headers */
async function call(path, options, headers) {
  // No token has such a character, and `fetch` would fail on it as it does when the server is away.
  const authorization = `Bearer ${sessionStorage.getItem("token")?.replace(/[^!-~]/g, " ? ")}`;
  const response = await fetch(path, { ...options, headers: { ...headers, authorization } });
  if (response.status === 401) leave();
  if (response.status >= 400) throw new Refused((await response.json()).error.message);
  return response;
}

/** Makes the children of `old` those of `fresh`, and keeps what is typed, open or selected.
 * @param {Element} old @param {Element | DocumentFragment} fresh */
function morph(old, fresh) {
  const named = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    const id = node instanceof Element ? node.id : "";
    const isFree = !(next instanceof Element && next.id) && next?.nodeName === node.nodeName;
    const twin = id ? named.get(id) : isFree ? next : null;
    if (twin && twin === next) next = twin.nextSibling;
    else old.insertBefore(twin ?? node, next);
    if (twin instanceof Element && node instanceof Element) update(twin, node);
    else if (twin && twin.nodeValue !== node.nodeValue) twin.nodeValue = node.nodeValue;
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

/** @param {Element} old @param {Element} fresh */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || (name === "open" && old.hasAttribute("data-toggled"))) continue;
    if (value !== null) old.setAttribute(name, value);
    else if (name !== "data-toggled" && name !== "disabled") old.removeAttribute(name);
  }
  morph(old, fresh);
}

/** @param {HTMLElement} part @param {string} path @param {number} mine */
async function load(part, path, mine) {
  // If this page is refused, the buttons of the last one must not pass for its own.
  if (shown.get(part)?.path.split("?")[0] !== path.split("?")[0]) {
    shown.delete(part);
    part.replaceChildren();
  }
  const last = shown.get(part);
  const response = await call(path, {}, last?.path === path ? { "if-none-match": last.version } : {});
  const markup = await response.text();
  if (mine !== round || response.status === 304) return;
  shown.set(part, { path, version: response.headers.get("etag") ?? "", markup });
  if (markup === last?.markup) return;
  const template = document.createElement("template");
  template.innerHTML = markup;
  morph(part, template.content);
}

const heldCalls = () => [...view.querySelectorAll(".held")].map((card) => card.id).join();

/** The page that the address names. Anything unknown is the first page. */
function route() {
  return location.hash.match(/^#\/(approvals$|runs\/[\w-]+(\?[\w=&]*)?$)/)?.[1] ?? "home";
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began, held] = [++round, performance.now(), heldCalls()];
  gate.hidden = sessionStorage.getItem("token") !== null;
  if (!gate.hidden) return;
  try {
    await Promise.all([load(side, "/console/side", mine), load(view, `/console/${route()}`, mine)]);
    if (toast.dataset.lasting) toast.hidden = true;
  } catch (error) {
    if (mine === round || !gate.hidden) tell(error, true);
  }
  if (heldCalls() !== held) {
    view.classList.add("settling");
    setTimeout(() => view.classList.remove("settling"), SETTLE);
  }
  if (mine !== round) return;
  const here = `#/${route().split("?")[0]}`.replace("#/home", "#/");
  for (const link of side.querySelectorAll("a")) link.ariaCurrent = String(link.hash === here);
  const count = side.querySelector("#held")?.textContent;
  document.title = `${count ? `(${count}) ` : ""}${side.querySelector("#team")?.textContent ?? ""} · Remuda`;
  timer = setTimeout(refresh, Math.max(document.hidden ? 8 * PAUSE : PAUSE, 4 * (performance.now() - began)));
}

/** @param {unknown} error @param {boolean} lasting Whether it stays until a look succeeds. */
function tell(error, lasting) {
  toast.textContent = error instanceof Refused ? error.message : "The server cannot be reached.";
  toast.dataset.lasting = lasting ? "yes" : "";
  toast.hidden = false;
}

function leave() {
  sessionStorage.removeItem("token");
  shown.clear();
  side.replaceChildren();
  view.replaceChildren();
  refresh();
}

/** Posts the button's form, if it has one, to the route that it names. @param {HTMLButtonElement} button */
async function post(button) {
  /** @type {Record<string, unknown>} */
  const body = {};
  for (const [name, value] of new FormData(button.form ?? undefined)) body[name] = name === "endorse" || value;
  button.disabled = true;
  const answer = await send(button.dataset.post ?? "", body);
  button.disabled = false;
  if (!answer) return;
  button.form?.reset();
  if ("open" in button.dataset) location.hash = `#/runs/${answer.run}`;
}

/** @param {string} path @param {object} body @returns {Promise<{run: string} | undefined>} */
async function send(path, body) {
  toast.hidden = true;
  try {
    const options = { method: "POST", body: JSON.stringify(body) };
    return await (await call(path, options, { "content-type": "application/json" })).json();
  } catch (error) {
    tell(error, false);
  } finally {
    refresh();
  }
}

/** @param {Element} target */
function press(target) {
  const [button, stop] = [target.closest("button"), target.closest("[data-stop]")];
  const agent = encodeURIComponent(stop?.getAttribute("data-stop") ?? "");
  if (stop) send(`/v1/${route().split("?")[0]}/agents/${agent}/stop`, {});
  else if (button && "leave" in button.dataset) leave();
  else if (button?.dataset.post && !button.form) post(button);
  else if (target === toast) toast.hidden = true;
  target.closest("summary")?.parentElement?.setAttribute("data-toggled", "");
}

/** Takes a token out of the address, where it would stay in the history. */
function arrive() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", "#/");
  }
  refresh();
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement && event.target === gate) {
    sessionStorage.setItem("token", String(new FormData(event.target).get("token")).trim());
    event.target.reset();
    refresh();
  } else if (event.submitter instanceof HTMLButtonElement) {
    post(event.submitter);
  }
});
document.addEventListener("click", (event) => event.target instanceof Element && press(event.target));
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (event.target instanceof SVGElement) press(event.target);
  if (event.target instanceof HTMLTextAreaElement) {
    event.preventDefault();
    event.target.form?.querySelector("button")?.click();
  }
});
document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", arrive);
arrive();
