import { type Context, Hono } from 'hono';
import { runEventSchema, stageSchema } from '../../lib/contracts/run-report.js';
import { type Assignment, POD_HEADER } from '../../lib/contracts/stage-protocol.js';
import type { JobListener } from '../launchers/launcher.js';
import { WORK_MOUNT } from '../launchers/kubernetes/job-manifest.js';
import { specOf } from '../store/run.js';
import type { JobTokens } from '../store/job-tokens.js';
import type { RunStore } from '../store/run-store.js';
import { isSameSecret } from '../http/auth.js';
import { jsonBody } from '../http/body.js';
import { HttpError } from '../http/http-error.js';

/** Where a pod's stages fetch their assignment and report. 410: the run is over. 409: another pod has it. */
export function jobRoutes(store: RunStore, listener: JobListener, tokenFor: JobTokens): Hono {
  async function admitted(c: Context, { mayTakeOver = false } = {}) {
    const id = c.req.param('id') ?? '';
    const stage = stageSchema.safeParse(c.req.param('stage')).data;
    if (!stage || !isSameSecret(c.req.header('authorization') ?? '', `Bearer ${tokenFor(id, stage)}`)) {
      throw new HttpError(401, 'The token is not for this stage of this run.');
    }
    const pod = c.req.header(POD_HEADER);
    if (!pod) throw new HttpError(400, `Send the pod's uid in ${POD_HEADER}.`);
    // Kubernetes may start a Job's pod twice. Only the latest may spend.
    if (mayTakeOver && stage === 'checkout') await store.handToPod(id, pod);
    const run = await store.find(id);
    if (run?.state !== 'running') throw new HttpError(410, 'The run is not running.');
    if (run.pod !== pod) throw new HttpError(409, 'Another pod has taken this run.');
    return { run, stage };
  }

  return new Hono()
    .post('/:id/:stage/start', async (c) => {
      const { run, stage } = await admitted(c, { mayTakeOver: true });
      return c.json({ stage, spec: specOf(run), work_dir: WORK_MOUNT } satisfies Assignment);
    })
    .post('/:id/:stage/events', async (c) => {
      const { run, stage } = await admitted(c);
      if (await listener.report(run.id, stage, await jsonBody(c, runEventSchema))) return c.body(null, 204);
      throw new HttpError(410, 'The run is not running.');
    });
}
