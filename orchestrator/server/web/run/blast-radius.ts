import { html } from 'hono/html';
import type { Consumer, Proof } from '../../../../lib/contracts/proof.js';
import type { Diagnosis } from '../../../../lib/contracts/run-report.js';
import { clip, count } from '../../../../lib/util/text.js';
import { type Content, headed, type Html, list, mark, note, section, type Tone, words } from '../parts.js';

const TONES: Record<Consumer['impact'], Tone> = {
  broken: 'bad',
  distorted: 'warn',
  advisory: 'plain',
  safe: 'good',
};
const MAX_TABLES = 5;
const MAX_READERS = 8;
/** In the picture's units, which are about a phone's pixels. */
const [WIDTH, LINE, BOX, GAP, INDENT, LETTER] = [328, 18, 42, 10, 36, 7.3];

interface Reader {
  name: string;
  kind: string;
  impact: string;
  tone: Tone;
  details: string;
}

/** Who reads what a fix changes; with no fix, who waits on what failed. */
export function blastRadius({ proof, extent, symptom }: Diagnosis & { proof?: Proof }): Content {
  const readers = proof
    ? (proof.consumers ?? []).map(toReader)
    : (extent?.stale ?? []).map(({ name, kind, owner }): Reader => ({
        name,
        kind,
        impact: 'stale',
        tone: 'warn',
        details: owner ? `Owner: ${owner}.` : '',
      }));
  const sources = proof ? proof.tables.map(({ name }) => name) : [symptom?.node ?? 'the pipeline'];
  if (readers.length === 0 && (!proof || sources.length === 0)) return undefined;
  const heading = proof ? `The change reaches ${count(sources.length, 'table')}` : 'What failed';
  const replayed = list(
    proof?.replay,
    ({ consumer, query, outcome }) => html`${consumer}, ${query}: <b>${outcome.replace('_', ' ')}</b>`,
  );
  return section(
    'blast-radius',
    'Blast radius',
    note([
      proof?.severity && `Severity ${proof.severity}. `,
      readers.length === 0 && 'No consumer is known.',
    ]),
    picture(heading, sources, readers),
    list(
      readers,
      ({ name, kind, impact, tone, details }) =>
        html`<p>${mark(tone, impact)} · <b>${name}</b> (${kind})</p>
          ${note(details && words(details))}`,
      'rows',
    ),
    headed('Saved queries, replayed', replayed),
  );
}

function toReader({ name, kind, impact, reason, owners, evidence }: Consumer): Reader {
  const details = [
    reason.replace(/\.?$/, '.'),
    evidence === 'worst_case' && 'That is the worst case.',
    owners.length > 0 && `Owners: ${owners.join(', ')}.`,
  ];
  return { name, kind, impact, tone: TONES[impact], details: details.filter(Boolean).join(' ') };
}

/** It runs downwards, to fit a phone. The proof does not say which table each consumer reads, so neither does this. */
function picture(heading: string, sources: string[], readers: Reader[]): Html {
  const names =
    sources.length > MAX_TABLES
      ? [...sources.slice(0, MAX_TABLES - 1), `and ${sources.length - MAX_TABLES + 1} more`]
      : sources;
  const shown = readers.slice(0, MAX_READERS);
  const rest = readers.length - shown.length;
  const top = LINE * (names.length + 1) + GAP;
  const bottom = top + shown.length * (BOX + GAP);
  const fit = (text: string, width: number) => clip(text, Math.floor((width - 2 * GAP) / LETTER));
  const branch = ({ name, kind, impact, tone }: Reader, index: number) => {
    const y = top + GAP + index * (BOX + GAP);
    return html`<g class="${tone}">
      <path class="edge" stroke-width="1.5" d="M14 ${top}V${y + BOX / 2}H${INDENT}m-6 -4l6 4l-6 4" />
      <rect class="node" x="${INDENT}" y="${y}" width="${WIDTH - INDENT - 1}" height="${BOX}" rx="6" />
      <text class="name" x="${INDENT + GAP}" y="${y + 17}">${fit(name, WIDTH - INDENT)}</text>
      <text x="${INDENT + GAP}" y="${y + 34}"><tspan class="mark">${impact}</tspan> · ${clip(kind, 24)}</text>
    </g>`;
  };
  const label = `${heading}: ${names.join(', ')}. ${count(readers.length, 'consumer')}, listed below.`;
  return html`<svg
    viewBox="0 0 ${WIDTH} ${bottom + (rest > 0 ? LINE + 4 : 2)}"
    role="img"
    aria-label="${label}"
  >
    <rect class="node" x="1" y="1" width="${WIDTH - 2}" height="${top - 1}" rx="6" />
    <text class="dim" x="${GAP}" y="${LINE}">${heading}</text>
    ${names.map((name, index) => html`<text class="name" x="${GAP}" y="${LINE * (index + 2)}">${fit(name, WIDTH)}</text>`)}
    ${shown.map(branch)}
    ${rest > 0 && html`<text class="dim" x="${INDENT}" y="${bottom + LINE}">and ${rest} more, listed below</text>`}
  </svg>`;
}
