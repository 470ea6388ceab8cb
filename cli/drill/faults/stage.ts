import { posix } from 'node:path';
import { findDownstream } from '../copy/build.js';
import type { Copy, State } from '../copy/copy.js';
import type { Healthy } from '../healthy.js';
import { shuffle } from '../seeded.js';
import { describeFaults, type Fault } from './fault.js';

/** The guilty commit and the innocent ones are described alike. */
const SUBJECTS = ['Update %', 'Tidy %', 'Address review comments on %', 'Small changes to %'];
/** Not line comments: Jinja's `{%-` can remove the line break after one, and so comment out code. */
const COMMENTS = [
  '/* Reviewed with the analytics team. */',
  '/* See the data dictionary for definitions. */',
];

/** The commits of a staged case. */
export interface Staged {
  /** For each fault, the commit that holds it, if one does. */
  guilty: Map<Fault, string>;
  /** Every other commit of the repository. */
  innocent: string[];
}

/** Puts the copy just before the run that fails: the night's rows are loaded, and the faults are in place. */
export async function stage(
  copy: Copy,
  healthy: Healthy,
  night: State,
  faults: Fault[],
  seed: number,
): Promise<Staged> {
  const { checkout } = copy;
  const label = describeFaults(faults);
  let commits = 0;
  const commit = (files: Record<string, string>, paths = Object.keys(files)) => {
    const [subject = ''] = shuffle(SUBJECTS, seed, `${label} ${commits++}`);
    return checkout.commit(
      subject.replace('%', () => posix.parse(paths[0] ?? '').name),
      files,
      paths,
    );
  };

  await copy.restore(night);
  const guilty = new Map<Fault, string>();
  for (const fault of faults) {
    if ('slip' in fault) {
      guilty.set(fault, await commit(fault.slip.files));
      if (fault.intended) await commit(fault.intended.withSlip);
      continue;
    }
    const { table, relation } = fault.input;
    if (fault.isLate) await copy.warehouse.restoreTable(relation, healthy.state);
    await copy.load(
      [fault.extraLoad, fault.sql].flatMap((sql) => sql ?? []),
      [table],
    );
    if (table.kind === 'seed' && table.file) guilty.set(fault, await commit({}, [table.file]));
  }

  // One innocent commit is near the fault, where it is the obvious suspect.
  const { build, code } = healthy;
  const near = faults.flatMap((fault) =>
    'slip' in fault
      ? Object.keys(fault.slip.files)
      : findDownstream(build, fault.input.table).map(({ file }) => file),
  );
  const files = shuffle(code.models, seed, label).map(({ file }) => file);
  for (const [at, file] of [files.find((each) => near.includes(each)) ?? files[1], files[0]].entries()) {
    if (!file) continue;
    const text = await checkout.read(file);
    const newline = text.includes('\r\n') ? '\r\n' : '\n';
    await commit({ [file]: text.replace(/^\uFEFF?/, (bom) => `${bom}${COMMENTS[at]}${newline}`) });
  }
  const all = (await checkout.git('rev-list', 'HEAD')).trim().split('\n');
  return { guilty, innocent: all.filter((id) => ![...guilty.values()].includes(id)) };
}
