import { findDownstream } from '../copy/build.js';
import type { CheckoutCopy } from '../copy/checkout.js';
import type { Input } from '../data/inputs.js';
import { SLIPS } from '../edits/slips.js';
import type { Healthy } from '../healthy.js';
import type { Slip } from '../project.js';
import type { Kind } from '../schedule.js';
import { shuffle } from '../seeded.js';
import { addedColumnFaults, COLUMN_FAULTS } from './columns.js';
import type { CommitFault, Fault, FaultKinds } from './fault.js';
import { listHalfReverts } from './history.js';
import { INCREMENTAL_FAULTS, ROW_FAULTS, TIMING_FAULTS } from './rows.js';
import { TABLE_FAULTS } from './tables.js';
import { listUnderEdits } from './under-edits.js';

/** The kinds that are combined, since a build seldom misses them. */
const OFTEN_NOTICED = /renamed|dropped|typo|bad-ref|half-made|loaded-twice/;
const MAX_PAIRS = 200;

/** Every fault that the project allows, by kind and in the seed's order. A case is one fault, or two. */
export async function listFaults(
  healthy: Healthy,
  checkout: CheckoutCopy,
  seed: number,
): Promise<Kind<Fault[]>[]> {
  const { inputs, code, build } = healthy;
  const sources = inputs.filter(({ table }) => table.kind === 'source');
  const feedIncremental = sources.filter(({ table }) =>
    findDownstream(build, table).some(({ kind }) => kind === 'incremental'),
  );
  const upstream = (kinds: FaultKinds, tables: Input[]) =>
    Object.entries(kinds).map(([name, list]) => ({ name, faults: tables.flatMap(list) }));
  const committed = (name: string, slips: Slip[]) => ({
    name,
    faults: slips.map((slip): CommitFault => ({ description: slip.description, answer: 'patch', slip })),
  });

  const slips = Object.entries(SLIPS).map(([name, list]) => committed(name, list(code)));
  const inSql = slips.filter(({ name }) => name !== 'broken-yaml').flatMap(({ faults }) => faults);

  const singles = [
    // A seed's columns come from its file.
    ...upstream(COLUMN_FAULTS, sources),
    ...upstream(addedColumnFaults(sources), sources),
    ...upstream(
      TABLE_FAULTS,
      sources.filter(({ wasView }) => !wasView),
    ),
    ...upstream(ROW_FAULTS, inputs),
    ...upstream(TIMING_FAULTS, sources),
    ...upstream(INCREMENTAL_FAULTS, healthy.hasIncremental ? feedIncremental : []),
    ...slips,
    { name: 'slip-then-edit', faults: listUnderEdits(code, shuffle(inSql, seed, 'edited')) },

    committed('half-reverted', await listHalfReverts(checkout, code)),
  ].map(({ name, faults }) => ({ name, faults: shuffle<Fault>(faults, seed, name) }));

  const pool = singles
    .filter(({ name }) => OFTEN_NOTICED.test(name))
    .flatMap(({ faults }) => faults.slice(-20));
  const seconds = shuffle(pool, seed, 'second');
  const pairs = shuffle(pool, seed, 'first').flatMap((first, at) => {
    const second = seconds[at];
    return second && areApart(first, second) ? [[first, second]] : [];
  });
  const kinds = [
    ...singles.map(({ name, faults }) => ({ name, candidates: faults.map((fault) => [fault]) })),
    { name: 'two-at-once', candidates: pairs.slice(0, MAX_PAIRS) },
  ];
  return shuffle(kinds, seed, 'faults');
}

function areApart(first: Fault, second: Fault): boolean {
  const places = (fault: Fault) => ('slip' in fault ? Object.keys(fault.slip.files) : [fault.input.sql]);
  return !places(first).some((place) => places(second).includes(place));
}
