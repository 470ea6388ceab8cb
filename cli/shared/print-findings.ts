import { stat } from 'node:fs/promises';
import { findSmells } from '../../agent-image/scan/smells/find.js';
import type { SmellReport } from '../../agent-image/scan/smells/findings.js';
import { buildSarif } from '../../agent-image/scan/smells/sarif.js';
import { readProjects } from '../../agent-image/scan/smells/source.js';
import { UsageError } from '../../lib/util/errors.js';
import { count } from '../../lib/util/text.js';
import { oneLine, print, printJson, styled } from './terminal.js';

/** Reads every project in the working tree at `dir`. Paths are printed from there. */
export async function printFindings(dir: string, { format }: { format: 'text' | 'json' | 'sarif' }) {
  if (!(await stat(dir).catch(() => undefined))?.isDirectory())
    throw new UsageError(`${dir} is not a folder.`);
  const all = (await readProjects(dir)).map((source) => findSmells(source));
  if (all.length === 0)
    throw new UsageError(`There are no .sql files in ${dir}. Name a dbt project or a folder of SQL.`);
  const result: SmellReport = {
    analysed: all.reduce((sum, { analysed }) => sum + analysed, 0),
    suppressed: all.reduce((sum, { suppressed }) => sum + suppressed, 0),
    unparsed: all.flatMap(({ unparsed }) => unparsed),
    findings: all.flatMap(({ findings }) => findings),
  };
  if (format === 'sarif') return printJson(buildSarif(result));
  if (format === 'text') return printText(result);
  const findings = result.findings.map(({ rewrite, keepsRows, ...smell }) => ({
    ...smell,
    keeps_rows: keepsRows,
    has_rewrite: !!rewrite,
  }));
  printJson({ ...result, findings });
}

function printText({ findings, analysed, unparsed, suppressed }: SmellReport): void {
  for (const [at, { file, line, rule, reason, remedy, rewrite }] of findings.entries()) {
    if (file !== findings[at - 1]?.file) console.log(styled('bold', oneLine(file)));
    console.log(`  line ${line}  ${styled('yellow', rule)}${rewrite ? '  (has a rewrite)' : ''}`);
    print(`    ${oneLine(reason)}\n    ${oneLine(remedy)}`);
    if (file !== findings[at + 1]?.file) print('');
  }
  if (unparsed.length > 0) {
    console.log(styled('bold', 'Not analysed'));
    print(`${unparsed.map(({ file, reason }) => `  ${oneLine(file)}: ${oneLine(reason)}`).join('\n')}\n`);
  }
  print(
    `${count(findings.length, 'finding')} in ${count(analysed, 'file')} analysed; ${suppressed} suppressed; ${count(unparsed.length, 'file')} not analysed.`,
  );
}
