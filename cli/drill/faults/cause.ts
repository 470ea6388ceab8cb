// Whether a report names the true cause, another one, or none.
import { posix } from 'node:path';
import { sameRelation, shortName } from '../../../agent-image/sql/names.js';
import { isModel, type Table } from '../copy/build.js';
import { mentions } from '../data/columns.js';
import type { Healthy } from '../healthy.js';
import type { Fault } from './fault.js';
import type { Staged } from './stage.js';

/** The names that a cause can be given by. */
export interface Suspects {
  /** For each fault, what must be named: one name of every list. */
  required: string[][][];
  guiltyCommits: string[];
  innocentCommits: string[];
  innocentTables: string[];
}

export type CauseGrade = 'named' | 'wrong' | 'none';

export function listSuspects({ build }: Healthy, faults: Fault[], { guilty, innocent }: Staged): Suspects {
  const short = (commit: string) => commit.slice(0, 7);
  // A bare name counts only where it cannot be part of a model's name or file.
  const models = build.tables
    .filter(isModel)
    .flatMap(({ name, file }) => [name, file])
    .join('\n');
  const namesOf = ({ name, relation }: Table) => [
    name,
    ...(relation ? [shortName(relation)] : []),
    ...(relation && !mentions(models, relation.name) ? [relation.name] : []),
  ];
  const required = faults.map((fault) => {
    const commit = guilty.get(fault);
    const commits = commit ? [short(commit)] : [];
    if ('slip' in fault)
      return [[...commits, ...Object.keys(fault.slip.files).map((file) => posix.basename(file))]];
    const { input, column } = fault;
    return [namesOf(input.table), ...(column ? [[column.name]] : [])].map((names) => [...names, ...commits]);
  });
  const isGuilty = ({ relation }: Table) =>
    faults.some((fault) => 'input' in fault && sameRelation(fault.input.relation, relation));
  return {
    required,
    guiltyCommits: [...guilty.values()].map(short),
    innocentCommits: innocent.map(short),
    innocentTables: build.tables.filter((table) => !isModel(table) && !isGuilty(table)).flatMap(namesOf),
  };
}

/** One fault must be in the root cause. A second may be anywhere in the report. */
export function gradeCause(suspects: Suspects, rootCause: string, evidence: string[]): CauseGrade {
  // What follows this is the error as the warehouse gave it, and no claim.
  if (rootCause.startsWith('Not established')) return 'none';
  const has = (names: string[], text = rootCause) => names.some((name) => mentions(text, name));
  const namesFault = (text: string) => (lists: string[][]) => lists.every((names) => has(names, text));
  if (has(suspects.innocentCommits) && !has(suspects.guiltyCommits)) return 'wrong';
  if (suspects.required.some(namesFault(rootCause)))
    return suspects.required.every(namesFault([rootCause, ...evidence].join('\n'))) ? 'named' : 'none';
  const namesPlace = suspects.required.some(([place = []]) => has(place));
  return has(suspects.innocentTables) && !namesPlace ? 'wrong' : 'none';
}
