/**
 * Runs in the browser. It asks for the page again while it has a version, and changes only the nodes that differ,
 * so that focus, selection and open sections stay.
 */
export const SCRIPT = `
const main = document.querySelector('main');
const notice = document.getElementById('live');
const say = (text, style) => { notice.className = style; if (notice.textContent !== text) notice.textContent = text; };

// No server sees a fragment, but a redirect keeps that of its request.
const login = document.querySelector('form.login');
if (login) login.action += location.hash;
// A page that Back restores from memory has its filters as they were left, and not as its rows were selected.
addEventListener('pageshow', ({ persisted }) => { if (persisted) for (const form of document.forms) form.reset(); });

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const { name } of [...old.attributes]) if (name !== 'open' && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const ids = new Set([...fresh.children].map(({ id }) => id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // Moving a node would take its focus, so the nodes before it are removed instead.
    const kept = child.id && [...old.children].find(({ id }) => id === child.id);
    while (kept && next && next !== kept) { const gone = next; next = next.nextSibling; gone.remove(); }
    if (next && next.nodeName === child.nodeName && next.id === child.id) { morph(next, child); next = next.nextSibling; }
    else old.insertBefore(child, next);
  }
  while (next) { const gone = next; next = next.nextSibling; gone.remove(); }
}

function show(fresh) {
  // Not every browser keeps the scroll position when something grows above it.
  const isInView = (node) => { const { top, bottom } = node.getBoundingClientRect(); return bottom > 0 && top < innerHeight; };
  const anchor = scrollY > 0 && [...main.querySelectorAll(':focus'), ...main.querySelectorAll('h2, li, pre')].find(isInView);
  const top = anchor && anchor.getBoundingClientRect().top;
  morph(main, fresh.querySelector('main'));
  document.title = fresh.title;
  if (anchor && anchor.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

async function refresh() {
  const address = new URL(location.href);
  address.searchParams.set('seen', main.dataset.version);
  const response = await fetch(address, { signal: AbortSignal.timeout(20000) }).catch(() => null);
  if (response?.status === 401) { main.dataset.version = ''; return say('Signed out. Reload to sign in again.', 'alarm'); }
  if (response?.status === 503 && main.dataset.version === 'unavailable') return;
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (text === null) return say('Cannot reach midwatch or its store, so this may be out of date. Still trying.', 'alarm');
  const title = document.title;
  if (text) show(new DOMParser().parseFromString(text, 'text/html'));
  if (title !== document.title || notice.className === 'alarm') say(document.title, 'unseen');
}

// A slow answer is asked for less often, so that open pages cannot keep the server busy.
for (let took = 0; main.dataset.version; ) {
  await new Promise((resolve) => setTimeout(resolve, Math.min(1500 + 20 * took, 15000)));
  const start = performance.now();
  if (!document.hidden) await refresh();
  took = performance.now() - start;
}
`;
