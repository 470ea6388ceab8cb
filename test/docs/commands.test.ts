import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import type { Command } from 'commander';
import { expect, test } from 'vitest';
import { COMMANDS } from '../../cli/commands.js';
import { outcomeSchema } from '../../lib/contracts/run-report.js';
import { packageRoot } from '../../lib/util/paths.js';
import { findRows, PAGES, parseLiteral } from './manual.js';

function listSubcommands(command: Command, name: string): [string, Command][] {
  if (command.commands.length === 0) return [[name, command]];
  return command.commands.flatMap((child) => listSubcommands(child, `${name} ${child.name()}`));
}

const loading = Object.entries(COMMANDS).map(async ([name, { load }]) => listSubcommands(await load(), name));
const commands = (await Promise.all(loading)).flat();

test('the generated references are up to date', () => {
  const { status, stderr } = spawnSync(process.execPath, [join(packageRoot, 'scripts/docs.mjs'), '--check'], {
    encoding: 'utf8',
  });
  expect(status, stderr).toBe(0);
});

test('the table of outcomes has each one', () => {
  expect(findRows('docs/commands.md', 'Outcome').map((row) => parseLiteral(row.Outcome))).toEqual(
    outcomeSchema.options,
  );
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
