import { httpChannel } from './http-channel.js';
import { ipcChannel } from './ipc-channel.js';
import { runStage } from './run-stage.js';

const isInPod = process.env.MIDWATCH_JOB_URL !== undefined;
// A container's first process ignores SIGTERM unless it says otherwise, and its children die with it.
if (isInPod) process.on('SIGTERM', () => process.exit(143));

const channel = await (isInPod ? httpChannel(process.argv[2] ?? '') : ipcChannel());
const exitCode =
  channel &&
  (await runStage(channel, {
    checkout: async () => (await import('./stages/checkout.js')).checkout,
    repair: async () => (await import('./stages/repair.js')).repair,
    publish: async () => (await import('./stages/publish.js')).publish,
  }));
// An open socket or a hung query must not keep a finished stage alive.
process.exit(exitCode);
