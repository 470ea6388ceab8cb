#!/usr/bin/env node
import '../lib/util/tune-v8.js';
import { Command, CommanderError } from 'commander';
import { errorMessage, UsageError } from '../lib/util/errors.js';
import { useProxy } from '../lib/util/proxy.js';
import { redact } from '../lib/util/secrets.js';
import { packageVersion } from '../lib/util/versions.js';
import { COMMANDS } from './commands.js';
import { printable, printJson } from './shared/terminal.js';

async function main(args: string[]): Promise<void> {
  const version = packageVersion();
  if (args[0] === '--version') return console.log(version);

  const program = new Command('midwatch')
    .description(
      'Turns a failed data pipeline into a proven pull request, or says why code is not the answer.',
    )
    .version(version)
    .hook('preAction', () => useProxy());
  const wanted = args[0] === 'help' ? args[1] : args[0];
  for (const [name, { summary, load }] of Object.entries(COMMANDS))
    program.addCommand((name === wanted ? await load() : new Command(name)).description(summary));
  throwInsteadOfExit(program);
  await program.parseAsync(args, { from: 'user' });
}

function throwInsteadOfExit(command: Command): void {
  command.exitOverride().showHelpAfterError('Add --help for usage.');
  command.commands.forEach(throwInsteadOfExit);
}

function fail(error: unknown, asJson: boolean): void {
  const isPrinted = error instanceof CommanderError;
  if (isPrinted && error.exitCode === 0) return;
  const isHelp = isPrinted && error.code === 'commander.help';
  const message = isHelp ? 'A command is missing.' : redact(errorMessage(error)).replace(/^error: /, '');
  if (!isPrinted) console.error(printable(`error: ${message}`));
  if (process.env.MIDWATCH_DEBUG && error instanceof Error)
    console.error(printable(redact(error.stack ?? '')));
  if (asJson) printJson({ error: message });
  process.exitCode = isPrinted || error instanceof UsageError ? 2 : 1;
}

// A closed pipe or terminal must not kill the process before it has cleaned up after its run.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

const args = process.argv.slice(2);
await main(args).catch((error: unknown) => fail(error, args.includes('--json')));
