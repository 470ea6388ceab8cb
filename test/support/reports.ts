// Generated proofs and diagnoses, from the shortest to the most long-winded.
import fc from 'fast-check';
import { type Consumer, IMPACTS, type Proof, type TableChange, VERDICTS } from '../../lib/contracts/proof.js';
import type { Diagnosis } from '../../lib/contracts/run-report.js';

const WORDS = [
  'orders',
  'is',
  'late.',
  '`net amount`',
  'stg__a_b',
  '1,200',
  '<',
  '@ada',
  'e.g.',
  '\n\n',
  '売上'.repeat(40),
];
const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const words = (maxLength: number) =>
  fc.array(fc.constantFrom(...WORDS), { maxLength, size: 'max' }).map((all) => ['some', ...all].join(' '));
const some = <T>(value: fc.Arbitrary<T>) => fc.array(value, { maxLength: 8, size: 'max' });
const amount = fc.nat(2_000_000);

export const anyText = fc.oneof(words(8), words(200));
export const anyName = fc.oneof(
  { weight: 4, arbitrary: fc.constantFrom('orders', 'net') },
  { weight: 1, arbitrary: words(6) },
);

const anyTable: fc.Arbitrary<TableChange> = fc.record({
  name: anyName,
  materialization: fc.constant('table'),
  rows_before: amount,
  rows_after: amount,
  added_columns: some(anyName),
  removed_columns: some(anyName),
  retyped_columns: some(fc.record({ name: anyName, from: anyName, to: anyName })),
  baseline: fc.constantFrom('base', 'production'),
  rows: maybe(fc.record({ added: amount, removed: amount, changed: amount })),
  shared: maybe(
    fc.record({
      key: some(anyName),
      rows: amount,
      changed: some(fc.record({ column: anyName, rows: amount, nulled: amount })),
    }),
  ),
  effect: fc.record({ columns: some(anyName), rows: fc.boolean() }),
  profile: fc.option(fc.record({ key: some(anyName), column_count: amount, columns: fc.constant([]) }), {
    nil: undefined,
    freq: 2,
  }),
});

const anyConsumer: fc.Arbitrary<Consumer> = fc.record({
  name: anyName,
  kind: fc.constantFrom('model', 'dashboard'),
  impact: fc.constantFrom(...IMPACTS),
  evidence: fc.constant('derived'),
  reason: anyText,
  owners: some(anyName),
  tags: fc.constant([]),
});

const status = fc.constantFrom('pass', 'fail');
const PREPARATIONS = [
  {
    purpose: 'prepare',
    text: 'Before merging, clone 3 tables. They are many.',
    command: 'create table b clone a',
  },
  { purpose: 'prepare', text: 'Before merging, try the restore on a cloned database: its rehearsal failed.' },
] as const;

export const anyProof: fc.Arbitrary<Proof> = fc.record({
  verdict: fc.constantFrom(...VERDICTS),
  findings: some(fc.record({ rule: anyName, verdict: fc.constantFrom(...VERDICTS), message: anyText })),
  unchecked: some(anyText),
  baseline: anyText,
  steps: some(
    fc.record({ name: anyName, kind: fc.constantFrom('model', 'test'), before: status, after: status }),
  ),
  tables: some(anyTable),
  consumers: some(anyConsumer),
  rollback: fc.subarray([...PREPARATIONS]),
});

export const anyDiagnosis: fc.Arbitrary<Diagnosis> = fc.record({
  title: anyText,
  root_cause: anyText,
  symptom: maybe(fc.record({ node: anyName, error: anyText })),
  evidence: some(anyText),
  tried: some(anyText),
  next_step: maybe(anyText),
  owner: maybe(anyName),
  found_by: maybe(anyName),
  recovery: maybe(some(fc.record({ text: anyText }))),
  saving: maybe(
    fc.record({
      model: anyName,
      seconds_before: fc.constant(9),
      seconds_after: fc.constant(4),
      runs: fc.constant(3),
      is_within_noise: fc.boolean(),
    }),
  ),
});

/** Counted apart from the product's own count. */
export const wordsIn = (text: string) => text.match(/[\p{L}\p{N}]\S*/gu)?.length ?? 0;

/** What shows of a Markdown report before anything is unfolded, without its code. */
export const openText = (markdown: string) => markdown.replace(/<details>[^]*?<\/details>|```[^]*?```/g, '');
