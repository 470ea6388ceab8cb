import { describeCost, type ScanReport } from '../lib/contracts/scan.js';
import { count } from '../lib/util/text.js';
import { oneLine, styled } from './terminal.js';

const STATUSES = {
  proposed: 'in a pull request',
  waiting: 'rewrite deferred to a later scan',
  advice: 'advice',
};

/** A scan's findings for a terminal, in the report's order: costliest first. */
export function formatScan({ findings, unparsed, analysed, suppressed }: ScanReport): string {
  const entries = findings.map(({ file, line, rule, reason, remedy, status, is_new, cost, note }) => {
    const details = [
      reason,
      `Remedy: ${remedy}`,
      `Status: ${STATUSES[status]}${is_new ? '' : ' (already reported)'}`,
      cost && `Cost of the model: ${describeCost(cost)}`,
      note,
    ];
    const lines = details.flatMap((text) => (text ? [`  ${oneLine(text)}`] : []));
    return [`${styled('bold', oneLine(`${file}:${line}`))}  ${oneLine(rule)}`, ...lines].join('\n');
  });
  const totals = [
    `${count(findings.length, 'finding')} in ${count(analysed, 'model')}.`,
    suppressed > 0 && `${suppressed} suppressed.`,
    unparsed.length > 0 && `${count(unparsed.length, 'file')} could not be parsed:`,
  ];
  const skipped = unparsed.map(({ file, reason }) => `  ${oneLine(`${file}: ${reason}`)}`);
  return [...entries, [totals.filter(Boolean).join(' '), ...skipped].join('\n')].join('\n\n');
}
