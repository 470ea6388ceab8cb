import type { RollbackStep } from '../../lib/contracts/proof.js';
import { countWords, FIRST_SCREEN_WORDS, fitPassages, type Passage } from '../../lib/summary/word-budget.js';
import { printable, styled } from './terminal.js';

const LABEL_WIDTH = 14;

export type Field = [label: string, value: string | string[] | undefined];

/** Every line of a value is indented, so that untrusted text cannot fake a field. */
export function formatFields(list: Field[]): string {
  const indent = (text: string, width: number) =>
    printable(text)
      .trim()
      .replace(/\n(?=[^\n])/g, `\n${' '.repeat(width)}`);
  return list
    .flatMap(([label, value = '']) => {
      const text = typeof value === 'string' ? value : value.map((item) => `- ${indent(item, 2)}`).join('\n');
      return text ? [styled('bold', label.padEnd(LABEL_WIDTH)) + indent(text, LABEL_WIDTH)] : [];
    })
    .join('\n');
}

/** As much of the passages as fits on the first screen, beside the text in `others`. */
export function formatSummary(passages: Passage[], others: string[]): string {
  const fitted = fitPassages(passages, FIRST_SCREEN_WORDS - countWords(others.join(' ')));
  return formatFields(
    fitted.map(({ label, items, isList }) => [label, isList && items.length > 1 ? items : items.join(' ')]),
  );
}

export function stepLines(steps: RollbackStep[] = []): string[] {
  return steps.map(({ text, command }) => (command ? `${text}\n${command}` : text));
}
