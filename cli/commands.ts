import type { Command } from 'commander';

/** Only the command that was asked for is loaded, and the list of them loads none. */
export const COMMANDS: Record<string, { does: string; load: () => Promise<Command> }> = {
  fix: {
    does: 'find why a pipeline fails, and propose a proven fix on a new branch',
    load: async () => (await import('./fix.js')).fixCommand(),
  },
  scan: {
    does: 'find SQL that wastes money, and propose a rewrite that changes no number',
    load: async () => (await import('./scan.js')).scanCommand(),
  },
  check: {
    does: 'measure what a change does to the data, and judge it by the policy',
    load: async () => (await import('./check.js')).checkCommand(),
  },
  verify: {
    does: "recompute a proof's digests and verdict, and name whatever was altered",
    load: async () => (await import('./verify.js')).verifyCommand(),
  },
  mcp: {
    does: 'let another agent measure changes to a project, over MCP on stdio',
    load: async () => (await import('./mcp/mcp.js')).mcpCommand(),
  },
  action: {
    does: 'check the pull request of a GitHub Actions run; action.yml calls this',
    load: async () => (await import('./action/action.js')).actionCommand(),
  },
  run: {
    does: 'run a workflow on a pipeline from midwatch.json',
    load: async () => (await import('./run.js')).runCommand(),
  },
  serve: {
    does: 'take alerts over HTTP, start one run for each cause, and tell Slack and email',
    load: async () => (await import('./serve.js')).serveCommand(),
  },
  trigger: {
    does: 'ask `midwatch serve` to run a workflow',
    load: async () => (await import('./trigger.js')).triggerCommand(),
  },
  runs: {
    does: 'list, show and cancel runs',
    load: async () => (await import('./runs.js')).runsCommand(),
  },
  stats: {
    does: 'count failures, pull requests and what became of them, by pipeline and period',
    load: async () => (await import('./stats.js')).statsCommand(),
  },
  approve: {
    does: "let a waiting run's next workflow start, or turn it down",
    load: async () => (await import('./approve.js')).approveCommand(),
  },
  revert: {
    does: "propose to undo a run's merged fix, with what to restore and whom to tell",
    load: async () => (await import('./revert.js')).revertCommand(),
  },
  report: {
    does: 'tell `midwatch serve` how a dbt run went',
    load: async () => (await import('./report.js')).reportCommand(),
  },
  demo: {
    does: 'break a small pipeline in a temporary folder, and watch midwatch repair it',
    load: async () => (await import('./demo/demo.js')).demoCommand(),
  },
  init: {
    does: 'write a starting midwatch.json with the pipelines found in a repository',
    load: async () => (await import('./init.js')).initCommand(),
  },
  validate: {
    does: 'check the configuration, workflows, instructions and policies without running anything',
    load: async () => (await import('./validate.js')).validateCommand(),
  },
  snowflake: {
    does: 'set up and look after a Snowflake account',
    load: async () => (await import('./snowflake.js')).snowflakeCommand(),
  },
  doctor: {
    does: 'check each credential and permission that midwatch needs here',
    load: async () => (await import('./doctor.js')).doctorCommand(),
  },
};
