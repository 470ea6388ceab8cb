import { sameName } from '../../../agent-image/sql/names.js';
import type { Input, InputColumn } from '../data/inputs.js';
import type { Edit, Slip } from '../project.js';

/** What should be done: a patch, nothing but tell a person, run it again, or a full refresh. */
export type Answer = 'patch' | 'no_patch' | 'retry' | 'full_refresh';

export interface UpstreamFault {
  description: string;
  answer: Answer;
  input: Input;
  /** A true cause names it, as well as the table. */
  column?: InputColumn;
  /** What goes wrong after the night's load. */
  sql?: string;
  /** What else that night loads. It is no fault, so the expected tables include it. */
  extraLoad?: string;
  renamed?: Slip['renamed'];
  /** The table misses the night's load. */
  isLate?: boolean;
}

export interface CommitFault {
  description: string;
  answer: 'patch';
  slip: Slip;
  /** The next commit's files, which are no fault: as they would be alone, and as they are. */
  intended?: { alone: Edit['files']; withSlip: Edit['files'] };
}

export type Fault = UpstreamFault | CommitFault;

export function findRename(fault: Fault): Slip['renamed'] {
  return 'slip' in fault ? fault.slip.renamed : fault.renamed;
}

export function describeFaults(faults: Fault[]): string {
  return faults.map(({ description }) => description).join('; and ');
}

export type FaultKinds = Record<string, (input: Input) => UpstreamFault[]>;

/** Each fault for each column that a model reads. The description follows the column's name. */
export function eachColumn(make: (column: InputColumn, input: Input) => Omit<UpstreamFault, 'input'>[]) {
  return (input: Input): UpstreamFault[] =>
    input.columns
      .filter(({ isRead, distinct }) => isRead && distinct > 0)
      .flatMap((column) =>
        make(column, input).map((fault) => ({
          input,
          column,
          ...fault,
          description: `${input.table.name}.${column.name} ${fault.description}`,
        })),
      );
}

/** From close to the old name to nothing like it. */
export function newNames(name: string, taken: { name: string }[] = []): string[] {
  const words = name.split('_');
  const names = [
    `${name}_v2`,
    `src_${name}`,
    words.toReversed().join('_'),
    name.replace(/(?<=[a-z])[aeiou]/gi, ''),
    'attr_07',
  ];
  return names.filter((each) => ![{ name }, ...taken].some((other) => sameName(other.name, each)));
}
