/**
 * Runs in the browser. It asks for the page again until the run ends, and changes only the nodes that differ,
 * so that focus, selection and open sections stay.
 */
export const LIVE_SCRIPT = `
const main = document.querySelector('main');
const notice = document.getElementById('live');
const say = (text) => { if (notice.textContent !== text) notice.textContent = text; };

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

while (main.dataset.version) {
  await new Promise((resolve) => setTimeout(resolve, 1500));
  if (document.hidden) continue;
  try {
    const response = await fetch('?seen=' + encodeURIComponent(main.dataset.version), { signal: AbortSignal.timeout(20000) });
    if (response.status === 401) { say('Signed out. Reload to sign in again.'); notice.className = 'alarm'; break; }
    if (!response.ok) throw new Error(response.statusText);
    if (response.status === 200) show(new DOMParser().parseFromString(await response.text(), 'text/html'));
    notice.className = 'unseen';
    say(main.dataset.version ? '' : 'The run has ended. ' + document.title);
  } catch {
    say('Cannot reach midwatch, so this may be out of date. Still trying.');
    notice.className = 'alarm';
  }
}
`;
