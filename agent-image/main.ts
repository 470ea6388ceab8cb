import '../lib/util/tune-v8.js';
import { useProxy } from '../lib/util/proxy.js';
import { httpChannel } from './stages/http-channel.js';
import { ipcChannel } from './stages/ipc-channel.js';
import { runStage } from './stages/run-stage.js';

const jobUrl = process.env.MIDWATCH_JOB_URL;
const isInPod = jobUrl !== undefined;
// A container's first process ignores SIGTERM unless it has a handler, and its children die with it.
if (isInPod) process.on('SIGTERM', () => process.exit(143));

/** Runs once the channel is open, so that a bad proxy setting is reported. The channel itself stays direct. */
const startProxy = () => useProxy(isInPod ? [new URL(jobUrl).host] : []);

const channel = await (isInPod ? httpChannel(process.argv[2] ?? '') : ipcChannel());
const exitCode =
  channel &&
  (await runStage(channel, {
    checkout: () => startProxy().then(async () => (await import('./stages/checkout.js')).checkout),
    repair: () => startProxy().then(async () => (await import('./stages/repair.js')).repair),
    publish: () => startProxy().then(async () => (await import('./stages/publish.js')).publish),
  }));
// An open socket or a hung query must not keep a finished stage alive.
process.exit(exitCode);
