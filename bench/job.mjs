// From a request to the first instruction in its pod, on the cluster of `npm run test:cluster`.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { atMost, median, root, secondsOf } from './measure.mjs';
import { AGENT_IMAGE, install } from './release.mjs';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 15);
const PATIENCE_MS = 120_000;
/** Longer than the dispatcher's pause, so that requests meet it at any point of its loop. */
const MAX_REST_MS = 500;
const HOST = process.env.TEST_CLUSTER_HOST;

if (!process.env.TEST_CLUSTER_LOCAL_NODE) {
  const again = [process.execPath, import.meta.filename];
  process.exit(
    spawnSync(join(root, 'test/cluster/with-cluster.sh'), again, { stdio: 'inherit' }).status ?? 1,
  );
}

async function listening(server) {
  await once(server.listen(0, HOST), 'listening');
  return server;
}
const next = (server) => once(server, 'connection', { signal: AbortSignal.timeout(PATIENCE_MS) });

// On both sides, Node calls this server before it loads the program.
const finish = await listening(createServer((socket) => socket.on('error', () => {}).end()));
const call = `import { connect } from 'node:net';
  await new Promise((done) => connect(${finish.address().port}, '${HOST}').on('close', done).resume());`;
const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(call)}`;
// It has no repository, so each run ends in its first stage.
const forge = await listening(createHttpServer((_, response) => response.writeHead(404).end()));
const release = await install(`http://${HOST}:${forge.address().port}`, { NODE_OPTIONS });

/** What `kubectl create job` would make, with the least that `restricted` asks for. */
function bareJob(name) {
  const container = {
    name: 'bare',
    image: AGENT_IMAGE,
    imagePullPolicy: 'Never',
    command: ['node', '--input-type=module', '--eval', ''],
    env: [{ name: 'NODE_OPTIONS', value: NODE_OPTIONS }],
    securityContext: {
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
  const template = { spec: { restartPolicy: 'Never', containers: [container] } };
  return { metadata: { name }, spec: { ttlSecondsAfterFinished: 0, template } };
}

/** The seconds from the request until each server is called. The cluster is idle before. */
async function timed(request, ...servers) {
  await release.idle();
  await sleep(Math.random() * MAX_REST_MS);
  const times = Promise.all(servers.map((server) => secondsOf(() => next(server))));
  await request();
  return times;
}

const rounds = [];
// The first round only fills the caches.
for (let round = 0; round <= ROUNDS; round++) {
  const [bare] = await timed(() => release.createJob(bareJob(`bare-${round}`)), finish);
  const [started, fetching] = await timed(() => release.trigger(`etl-${round}`), finish, forge);
  if (round > 0) rounds.push({ bare, started, fetching });
}
const medianOf = (name) => median(rounds.map((round) => round[name]));
atMost(
  1.5,
  "a trigger to its first stage's first instruction, to a bare Job's",
  medianOf('started'),
  medianOf('bare'),
);
console.log(
  `      the same to that stage's first request to the forge: ${medianOf('fetching').toFixed(3)} s`,
);
for (const server of [finish, forge]) server.close();
