import { Command, InvalidArgumentError } from 'commander';
import { MAX_NAME_BYTES } from '../lib/warehouses/postgres/sql-text.js';
import { DEFAULT_ROLE, setupScript } from '../orchestrator/warehouses/postgres/setup.js';
import { print } from './shared/terminal.js';

export function postgresCommand(): Command {
  const command = new Command('postgres');
  command
    .command('setup')
    .description('print the SQL that creates a role that only reads')
    .option('--role <NAME>', "the role's name", parseName, DEFAULT_ROLE)
    .option('--schema <NAME>', 'let it read only this schema, and not every table; repeatable', addName)
    .action(({ role, schema = [] }: { role: string; schema?: string[] }) => print(setupScript(role, schema)));
  return command;
}

const addName = (text: string, earlier: string[] = []) => [...earlier, parseName(text)];

function parseName(text: string): string {
  if (/^\P{C}+$/u.test(text) && Buffer.byteLength(text) <= MAX_NAME_BYTES) return text;
  throw new InvalidArgumentError(`Give a name of 1 to ${MAX_NAME_BYTES} bytes, on one line.`);
}
