import type { Command, Option } from 'commander';
import { expect, test } from 'vitest';
import { COMMANDS } from '../../cli/commands.js';
import { outcomeSchema } from '../../lib/contracts/run-report.js';
import { codeIn, literalIn, PAGES, rowsOf } from './manual.js';

const FILE = 'docs/commands.md';

function leavesOf(command: Command, name: string): [string, Command][] {
  if (command.commands.length === 0) return [[name, command]];
  return command.commands.flatMap((child) => leavesOf(child, `${name} ${child.name()}`));
}

const loading = Object.entries(COMMANDS).map(async ([name, { load }]) => leavesOf(await load(), name));
const commands = (await Promise.all(loading)).flat();

/** The shared table names its commands, and any other is under its command's heading. */
const options = rowsOf(FILE, 'Option').flatMap((row) =>
  (row.Commands ? codeIn(row.Commands) : [row.heading]).map((command) => ({ command, row })),
);

const flagsOf = (option: Option) => option.flags.replace(/[<>]/g, '');

test('the table of commands has each one, with its arguments', () => {
  const usages = commands.map(([name, { registeredArguments }]) =>
    [
      `midwatch ${name}`,
      ...registeredArguments.map((argument) =>
        argument.required ? argument.name() : `[${argument.name()}]`,
      ),
    ].join(' '),
  );
  const documented = rowsOf(FILE, 'Command').filter(({ heading }) => heading === 'Commands');
  expect(documented.flatMap((row) => codeIn(row.Command)).toSorted()).toEqual(usages.toSorted());
});

test('the tables of options have each one once, with its default', () => {
  const real = commands.flatMap(([name, command]) =>
    command.options.map((option) => {
      const value: unknown = option.defaultValue;
      const scalar = typeof value === 'string' || typeof value === 'number' ? value : '';
      return `${name} ${flagsOf(option)} = ${option.mandatory ? 'Required' : scalar}`;
    }),
  );
  const documented = options.map(
    ({ command, row }) =>
      `${command} ${literalIn(row.Option)} = ${row.Default === 'Required' ? row.Default : (literalIn(row.Default) ?? '')}`,
  );
  expect(documented.toSorted()).toEqual(real.toSorted());
});

test("an option's row names each of its choices", () => {
  for (const [name, command] of commands)
    for (const option of command.options) {
      const found = options.find(
        (each) => each.command === name && literalIn(each.row.Option) === flagsOf(option),
      );
      expect(codeIn(found?.row.Meaning), `${name} ${option.flags}`).toEqual(
        expect.arrayContaining(option.argChoices ?? []),
      );
    }
});

test('the table of outcomes has each one', () => {
  expect(rowsOf(FILE, 'Outcome').map((row) => literalIn(row.Outcome))).toEqual(outcomeSchema.options);
});

test('every command line in the manual has a real command and its own options', () => {
  const lines = PAGES.flatMap(({ blocks, spans }) => [
    ...spans,
    ...blocks.filter(({ language }) => language === 'sh').map(({ text }) => text),
  ]).flatMap((text) => [...text.matchAll(/(?:^|[;&] |-- )midwatch ([a-z][^#&;|>\n]*)/gm)]);
  const wrong = lines.filter(([, line = '']) => {
    const [, command] = commands.find(([name]) => `${line} `.startsWith(`${name} `)) ?? [];
    const flags = line.match(/(?<= )--[\w-]+/g) ?? [];
    if (!command) return !(line.trim() in COMMANDS);
    return flags.some((flag) => flag !== '--help' && !command.options.some(({ long }) => long === flag));
  });
  expect(lines.length).toBeGreaterThan(50);
  expect(wrong.map(([line]) => line)).toEqual([]);
});
