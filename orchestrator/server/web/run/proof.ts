import { html } from 'hono/html';
import { describeStepStatus, type Proof, type TableChange } from '../../../../lib/contracts/proof.js';
import { FINDING_LABELS, VERDICT_LABELS } from '../../../../lib/contracts/verdict.js';
import { describeData, describeTotal } from '../../../../lib/summary/data.js';
import { count, number } from '../../../../lib/util/text.js';
import { type Content, facts, headed, list, mark, note, paragraph, section, words } from '../parts.js';
import { VERDICT_TONES } from '../status.js';

const BASELINES = {
  base: 'the base commit',
  reverted: 'the base without the breaking commit',
  production: 'production',
};
export function dataDiff(proof: Proof): Content {
  const { tables, baseline } = proof;
  return section(
    'data',
    'Data diff',
    paragraph(tables.length > 0 && describeData(proof)),
    note(tables.length === 0 ? 'No table is affected.' : ['Baseline: ', words(baseline)]),
    list(tables, tableChange, 'rows'),
    note(
      tables.some((table) => table.baseline === 'production') &&
        'Production was built from older inputs, so differences against it include rows added or updated since the last successful run.',
    ),
  );
}

function tableChange(change: TableChange): Content {
  const { name, materialization, baseline, rows, duplicates, segment, totals = [], unstable = [] } = change;
  const amounts = [change.rows_before, change.rows_after].map((amount) =>
    amount === null ? 'unavailable' : number(amount),
  );
  const moved = Object.entries(rows ?? {}).flatMap(([what, amount]) =>
    amount > 0 ? [`${number(amount)} ${what}`] : [],
  );
  const columns = [
    ...change.removed_columns.map((column) => mark('bad', `removed ${column}`)),
    ...change.retyped_columns.map(({ name: column, from, to }) => `${column}: ${from} → ${to}`),
    ...change.added_columns.map((column) => `added ${column}`),
  ];
  return [
    html`<p>
      <b>${name}</b>
      <span class="dim">${materialization}${baseline && `, against ${BASELINES[baseline]}`}</span>
    </p>`,
    facts([
      ['Rows', amounts.join(' → ') + (moved.length > 0 ? ` (${moved.join(', ')})` : '')],
      ['Columns', lines(columns) ?? 'same'],
      change.profile ? ['Profile', profile(change.profile)] : ['Values', values(change)],
      ['Totals', lines(totals.map((total) => `${total.column}: ${describeTotal(total)}`))],
      [
        'Duplicates',
        duplicates &&
          duplicates.before + duplicates.after > 0 &&
          `${duplicates.key.join(', ')}: ${number(duplicates.before)} → ${number(duplicates.after)}`,
      ],
      [
        'Where',
        segment &&
          `${number(segment.rows)} of the ${number(segment.of)} rows that differ have ${segment.column} = ${segment.value}`,
      ],
      ['Unstable', unstable.length > 0 && `${unstable.join(', ')}: not compared`],
    ]),
  ];
}

function profile({ key, columns, column_count }: NonNullable<TableChange['profile']>): Content {
  return lines([
    `${count(column_count, 'column')}, ${key.length > 0 ? `key ${key.join(', ')}` : 'no key found'}`,
    ...columns.map(
      ({ name, type, nulls, range }) =>
        `${name} (${type}): ${count(nulls, 'null')}${range ? `, ${range.min} to ${range.max}` : ''}`,
    ),
  ]);
}

function values({ shared, rows: whole }: TableChange): Content {
  if (!shared?.rows) return whole ? 'compared as whole rows' : mark('warn', 'not compared');
  const matched = `${count(shared.rows, 'row')} matched${shared.key.length > 0 ? ` on ${shared.key.join(', ')}` : ''}`;
  if (shared.changed.length === 0) return `same in ${matched}`;
  return lines([
    matched,
    ...shared.changed.map(({ column, rows, nulled }) => [
      `${column} differs in ${number(rows)} `,
      nulled > 0 && mark('bad', `${number(nulled)} now NULL`),
    ]),
  ]);
}

function lines(items: Content[]): Content {
  return items.length > 0 ? items.map((item) => html`<div>${item}</div>`) : undefined;
}

export function checks(proof: Proof | undefined, caveats: string[]): Content {
  const all = proof?.steps ?? [];
  const notable = all.filter(({ before, after }) => before !== 'pass' || after !== 'pass');
  const passed = all.length - notable.length;
  return section(
    'checks',
    'Checks',
    paragraph(proof && `${VERDICT_LABELS[proof.verdict]}.`),
    list(proof?.findings, finding, 'rows'),
    list(
      notable,
      ({ name, kind, before, after }) =>
        html`<code>${name}</code> (${kind}): ${describeStepStatus(before)} →
          <b>${describeStepStatus(after)}</b>`,
    ),
    note(passed > 0 && `${number(passed)} passed both before and after.`),
    headed('Not checked', list([...new Set([...(proof?.unchecked ?? []), ...caveats])], words)),
  );
}

function finding({ verdict, message, consequences }: Proof['findings'][number]): Content {
  const tone = verdict === 'pass' ? 'plain' : VERDICT_TONES[verdict];
  return [
    mark(tone, FINDING_LABELS[verdict]),
    ' ',
    words(message),
    list(consequences, (each) => words(each.message)),
  ];
}
