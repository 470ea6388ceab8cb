import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { MODEL_VARIABLES } from '../../../lib/clients/anthropic/settings.js';
import { githubToken, PUSH_VARIABLES } from '../../../lib/clients/github/auth.js';
import type { RunEvent, Stage } from '../../../lib/contracts/run-report.js';
import { fetchesFromGithub, type RunSpec } from '../../../lib/contracts/run-spec.js';
import { type Assignment, envelopeSchema, type Receipt } from '../../../lib/contracts/stage-protocol.js';
import { SYSTEM_VARIABLES } from '../../../lib/util/git.js';
import { isReservedVariable, pickVariables, redact } from '../../../lib/util/secrets.js';
import { WAREHOUSE_TYPES } from '../../../lib/warehouses/registry.js';

/** Between SIGTERM, which lets git remove its lock files, and SIGKILL. */
const TERM_GRACE_MS = 1500;
/** Far more is kept than is shown, so that no secret is split before it is redacted. */
const KEPT_STDERR = 64_000;
const SHOWN_STDERR = 2000;

type ReportEvent = (event: RunEvent) => Promise<boolean>;

/** Runs one stage in its own process group, none of which outlives it. Throws unless it exits with 0. */
export async function runStageProcess(
  program: string,
  assignment: Assignment,
  signal: AbortSignal,
  report: ReportEvent,
): Promise<void> {
  const env = await stageEnvironment(assignment.stage, assignment.spec, signal);
  signal.throwIfAborted();
  // Without an empty execArgv, the dispatcher's own --env-file would hand every secret to every stage.
  const child = fork(program, [assignment.stage], {
    env,
    execArgv: [],
    detached: true,
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const closed = new Promise((resolve) => child.once('close', resolve));
  let stderr = '';
  child.stderr
    ?.setEncoding('utf8')
    .on('data', (text: string) => (stderr = (stderr + text).slice(-KEPT_STDERR)));

  let killTimer: NodeJS.Timeout | undefined;
  const terminate = () => {
    signalGroup(child, 'SIGTERM');
    killTimer = setTimeout(() => signalGroup(child, 'SIGKILL'), TERM_GRACE_MS);
  };
  signal.addEventListener('abort', terminate);
  const relayed = relayEvents(child, report);
  send(child, assignment);

  try {
    await once(child, 'exit');
  } finally {
    signal.removeEventListener('abort', terminate);
    clearTimeout(killTimer);
    signalGroup(child, 'SIGKILL');
  }
  // A process that left the group could hold the pipe open for ever.
  await Promise.race([closed, sleep(TERM_GRACE_MS, undefined, { ref: false })]);
  child.stderr?.destroy();
  await relayed();
  if (child.exitCode === 0) return;
  const output = redact(stderr, env).slice(-SHOWN_STDERR).trim();
  throw new Error(`${describeExit(child)}\n${output}`.trim());
}

/** Stores events in order, acknowledging each. The returned function waits for those received so far. */
function relayEvents(child: ChildProcess, report: ReportEvent): () => Promise<void> {
  let queue = Promise.resolve();
  child.on('message', (message) => {
    queue = queue.then(async () => {
      const { data, error } = envelopeSchema.safeParse(message);
      if (error)
        throw new Error(`it sent an event with an invalid ${error.issues[0]?.path.join('.') || 'form'}.`);
      send(child, { id: data.id, stored: await report(data.event) });
    });
    // A stage whose events cannot be stored must not go on spending.
    queue.catch(() => signalGroup(child, 'SIGKILL'));
  });
  return () => queue;
}

function send(child: ChildProcess, message: Assignment | Receipt): void {
  // It fails only when the stage is gone, which its exit reports.
  if (child.connected) child.send(message, () => {});
}

function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (pid) process.kill(-pid, signal);
  } catch {
    // The group is already empty.
  }
}

function describeExit({ exitCode, signalCode }: ChildProcess): string {
  if (signalCode === 'SIGKILL') return 'it was killed by SIGKILL, perhaps for lack of memory.';
  return signalCode ? `it was killed by ${signalCode}.` : `it exited with code ${exitCode}.`;
}

/** A stage's whole environment. It inherits nothing, so that each stage holds only its own secrets. */
export async function stageEnvironment(
  stage: Stage,
  spec: RunSpec,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  const forDbt = ['MIDWATCH_DBT', ...spec.pipeline.variables.filter((name) => !isReservedVariable(name))];
  const names = {
    checkout: [...forDbt, 'SSH_AUTH_SOCK'],
    repair: [
      ...forDbt,
      ...MODEL_VARIABLES,
      'DATAHUB_GMS_TOKEN',
      ...WAREHOUSE_TYPES.flatMap(({ secrets, variables }) => [...secrets, ...variables]),
    ],
    publish: ['SSH_AUTH_SOCK', ...(spec.publish ? PUSH_VARIABLES : [])],
  };
  const env = pickVariables([...SYSTEM_VARIABLES, ...names[stage]]);
  const onlyFetches = stage === 'checkout' || (stage === 'publish' && !spec.publish);
  if (!onlyFetches || !spec.github || !fetchesFromGithub(spec)) return env;
  const token = await githubToken(spec.github, 'read', process.env, signal);
  return token ? { ...env, GITHUB_READ_TOKEN: token } : env;
}
