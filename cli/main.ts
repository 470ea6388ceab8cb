#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { messageOf, UsageError } from '../lib/errors.js';
import { packageVersion } from '../lib/package-root.js';
import { redact } from '../lib/secrets.js';
import { printable, printJson } from './terminal.js';

/** Only the command that was asked for is loaded. */
const COMMANDS: Record<string, () => Promise<Command>> = {
  fix: async () => (await import('./fix.js')).fixCommand(),
  scan: async () => (await import('./scan.js')).scanCommand(),
  check: async () => (await import('./check.js')).checkCommand(),
  verify: async () => (await import('./verify.js')).verifyCommand(),
  mcp: async () => (await import('./mcp/mcp.js')).mcpCommand(),
  action: async () => (await import('./action/action.js')).actionCommand(),
  run: async () => (await import('./run.js')).runCommand(),
  serve: async () => (await import('./serve.js')).serveCommand(),
  trigger: async () => (await import('./trigger.js')).triggerCommand(),
  runs: async () => (await import('./runs.js')).runsCommand(),
  stats: async () => (await import('./stats.js')).statsCommand(),
  approve: async () => (await import('./approve.js')).approveCommand(),
  revert: async () => (await import('./revert.js')).revertCommand(),
  report: async () => (await import('./report.js')).reportCommand(),
  demo: async () => (await import('./demo/demo.js')).demoCommand(),
  init: async () => (await import('./init.js')).initCommand(),
  validate: async () => (await import('./validate.js')).validateCommand(),
  snowflake: async () => (await import('./snowflake.js')).snowflakeCommand(),
  doctor: async () => (await import('./doctor.js')).doctorCommand(),
};

async function main(args: string[]): Promise<void> {
  const version = packageVersion();
  if (args[0] === '--version') return console.log(version);

  const program = new Command('midwatch')
    .description(
      'Turns a failed data pipeline into a proven pull request, or says why code is not the answer.',
    )
    .version(version);
  const all = Object.entries(COMMANDS);
  const named = all.filter(([name]) => name === args[0]);
  for (const [, load] of named.length > 0 ? named : all) program.addCommand(await load());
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
  const message = isHelp ? 'A command is missing.' : redact(messageOf(error)).replace(/^error: /, '');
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
