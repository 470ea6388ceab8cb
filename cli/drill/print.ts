import { count } from '../../lib/util/text.js';
import { formatFields } from '../shared/print-fields.js';
import { dollars, duration, oneLine, print, printTable, styled } from '../shared/terminal.js';
import { type Results, totalsOf } from './results.js';

/** The worst first. */
const MISSES = ['false_fix', 'false_pass', 'wrong_cause', 'error', 'flagged_wrong', 'false_alarm'];
const MAX_SHOWN = 8;

/** The misses, the holes in the project's tests, and then the totals. `command` repeats the drill. */
export function printResults(results: Results, command: string): void {
  const { faults, changes, notes, seconds } = results;
  const rank = (each: Results['faults' | 'changes'][number]) =>
    'differs' in each && each.differs === 'later' ? MISSES.length : MISSES.indexOf(each.grade);
  const misses = [...faults, ...changes]
    .filter(({ grade }) => MISSES.includes(grade))
    .sort((a, b) => rank(a) - rank(b));
  const isOnly = faults.length + changes.length === 1 && faults[0]?.grade !== 'unnoticed';
  for (const miss of isOnly ? [...faults, ...changes] : misses.slice(0, MAX_SHOWN)) {
    const said = 'differs' in miss ? miss.findings?.slice(0, 2) : miss.root_cause;
    printCase(`${label(miss.grade)}: ${miss.id}`, [
      ['Case', miss.description],
      ['midwatch said', ['outcome' in miss && miss.outcome, miss.verdict].filter(Boolean).join(', ')],
      ['Because', said],
      ['differs' in miss && miss.differs === 'later' ? 'On later rows' : 'In fact', miss.problem],
    ]);
  }
  const holes = faults.filter(({ grade }) => grade === 'unnoticed');
  for (const { id, description, problem, missing_test } of holes.slice(0, MAX_SHOWN)) {
    printCase(`No test notices: ${id}`, [
      ['Case', description],
      ['Effect', problem],
      ['Test to add', [missing_test?.description, missing_test?.sql].filter(Boolean).join('\n')],
    ]);
  }

  const unshown = [...misses.slice(MAX_SHOWN), ...holes.slice(MAX_SHOWN)];
  if (unshown.length > 0) print(`\nNot shown, and in --json: ${unshown.map(({ id }) => id).join(', ')}.`);

  const noticed = faults.filter((fault) => !holes.includes(fault));
  printTotals(['Faults', 'right', 'declined', 'vague', 'flagged_wrong', 'wrong_cause', 'false_fix'], {
    'a patch fixes it': noticed.filter(({ answers }) => answers.every((answer) => answer === 'patch')),
    'no patch does': noticed.filter(({ answers }) => answers.some((answer) => answer !== 'patch')),
  });
  printTotals(['Changes', 'caught', 'false_pass', 'accepted', 'false_alarm'], {
    "wrong on today's rows": changes.filter(({ differs }) => differs === 'today'),
    'wrong on later rows': changes.filter(({ differs }) => differs === 'later'),
    harmless: changes.filter(({ differs }) => differs === 'never'),
  });
  const hasAgent = faults.some(({ cost_usd }) => cost_usd !== undefined);
  const lines = [
    holes.length > 0 &&
      `No build or test of yours notices ${count(holes.length, 'more fault')}, so midwatch would not be called.`,
    ...notes,
    `Took ${duration(seconds * 1000)}${hasAgent ? `; the agent cost ${dollars(totalsOf(results).cost_usd)}` : ', without the agent'}. To repeat it: ${command}`,
    misses.length > 0 && 'Add --case ID to run one case again, and --stage FOLDER to look into it.',
  ];
  print(`\n${lines.filter(Boolean).join('\n')}`);
}

function label(grade: string): string {
  return grade.replace('_', ' ').replace(/^./, (first) => first.toUpperCase());
}

function printCase(heading: string, fields: Parameters<typeof formatFields>[0]): void {
  console.log(`\n${styled('bold', oneLine(heading))}\n${formatFields(fields)}`);
}

function printTotals([title = '', ...shown]: string[], groups: Record<string, { grade: string }[]>): void {
  const rows = Object.entries(groups).filter(([, cases]) => cases.length > 0);
  if (rows.length === 0) return;
  const grades = [...new Set([...shown, ...rows.flatMap(([, cases]) => cases.map(({ grade }) => grade))])];
  print('');
  printTable([
    [title, 'Cases', ...grades.map(label)],
    ...rows.map(([name, cases]) => [
      name,
      String(cases.length),
      ...grades.map((grade) => String(cases.filter((each) => each.grade === grade).length || '-')),
    ]),
  ]);
}
