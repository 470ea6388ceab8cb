// Pieces that pages share. `html` escapes all that is put into it, except other `html`.
import { html } from 'hono/html';
import { clip, number } from '../../../lib/util/text.js';

export type Html = ReturnType<typeof html>;
export type Content = Html | string | false | null | undefined | Content[];
export type Tone = 'good' | 'warn' | 'bad' | 'plain';

const MAX_ITEMS = 200;
const MAX_BLOCK = 20_000;
const SIGNS: Record<Tone, string> = { good: '✓', warn: '!', bad: '✕', plain: '•' };

/** Colour only repeats what the sign and the words say. */
export function mark(tone: Tone, words: string): Html {
  return html`<span class="mark ${tone}"><span aria-hidden="true">${SIGNS[tone]}</span>&nbsp;${words}</span>`;
}

/** Nothing when it has no content. */
export function section(id: string, heading: string, ...content: Content[]): Content {
  return (
    content.some(Boolean) &&
    html`<section id="${id}">
      <h2>${heading}</h2>
      ${content}
    </section>`
  );
}

export function headed(heading: string, content: Content): Content {
  return (
    content &&
    html`<h3>${heading}</h3>
      ${content}`
  );
}

/** Stored text, with its `spans` as code. No other markup counts. */
export function words(text: string): Content {
  return clip(text, MAX_BLOCK)
    .split(/`([^`\n]+)`/)
    .map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
}

export function paragraph(text: string | false | undefined): Content {
  // prettier-ignore
  return text && html`<p class="prose">${words(text)}</p>`;
}

export function note(text: Content): Content {
  return text && html`<p class="dim">${text}</p>`;
}

export function next(text: Content): Content {
  return text && html`<p><b>Next:</b> ${text}</p>`;
}

export function block(text: string | undefined): Content {
  return text && html`<pre>${clip(text, MAX_BLOCK)}</pre>`;
}

/** Never truncated: half a command could do something else. One tap selects it. */
export function command(text: string | undefined): Content {
  return text && html`<pre class="command">${text}</pre>`;
}

export function list<T>(
  items: T[] | undefined,
  show: (item: T) => Content,
  kind: 'bullets' | 'rows' | 'steps' = 'bullets',
): Content {
  if (!items?.length) return undefined;
  const shown = kind === 'steps' ? items : items.slice(0, MAX_ITEMS);
  const lines = shown.map((item) => html`<li>${show(item)}</li>`);
  return [
    kind === 'steps'
      ? html`<ol>
          ${lines}
        </ol>`
      : html`<ul class="${kind}">
          ${lines}
        </ul>`,
    more(items.length - shown.length),
  ];
}

export function more(amount: number, where = ''): Content {
  return amount > 0 && note(`And ${number(amount)} more${where}.`);
}

/** Pairs with no value are left out. */
export function facts(pairs: [string, Content][]): Html {
  return html`<dl class="facts">
    ${pairs.map(
      ([name, value]) =>
        value &&
        html`<dt>${name}</dt>
          <dd>${value}</dd>`,
    )}
  </dl>`;
}

/** It scrolls by itself, so that the page never does. */
export function table(label: string, heads: string[], rows: Content[][]): Content {
  const line = ([first, ...rest]: Content[]) =>
    html`<tr>
      <th scope="row">${first}</th>
      ${rest.map((cell) => html`<td>${cell}</td>`)}
    </tr>`;
  return (
    rows.length > 0 &&
    html`<div class="wide" role="region" aria-label="${label}" tabindex="0">
      <table>
        <thead>
          <tr>
            ${heads.map((head) => html`<th scope="col">${head}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${rows.map(line)}
        </tbody>
      </table>
    </div>`
  );
}

/** A stored address becomes a link only when it is http or https. */
export function outsideLink(address: string | undefined, text: string, style = ''): Content {
  const url = URL.parse(address ?? '');
  return (
    url &&
    /^https?:$/.test(url.protocol) &&
    html`<a class="${style}" href="${url.href}" rel="noreferrer">${text}</a>`
  );
}

export function when(time: string): Html {
  return html`<time datetime="${time}">${time.slice(0, 16).replace('T', ' ')} UTC</time>`;
}

/** Without `autocomplete="off"`, Back would show the fields as they were left, above the rows of the earlier filter. */
export function input(label: string, name: string, value = ''): Html {
  return html`<label
    >${label}<input
      name="${name}"
      value="${value}"
      autocomplete="off"
      autocapitalize="off"
      spellcheck="false"
  /></label>`;
}

export function select(label: string, name: string, options: Record<string, string>, chosen = ''): Html {
  const option = ([value, text]: [string, string]) =>
    html`<option value="${value}" ${value === chosen && 'selected'}>${text}</option>`;
  return html`<div>
    <label for="${name}">${label}</label
    ><select id="${name}" name="${name}" autocomplete="off">
      ${Object.entries(options).map(option)}
    </select>
  </div>`;
}

export function formatQuery(values: Record<string, string | undefined>): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) if (value) query.set(name, value);
  return query.size > 0 ? `?${query.toString()}` : '';
}
