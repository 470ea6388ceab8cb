import { type Context, Hono } from 'hono';
import { z } from 'zod';
import { runEventSchema, stageSchema } from '../../lib/contracts/run-report.js';
import { type Assignment, POD_HEADER } from '../../lib/contracts/stage-protocol.js';
import { isSameSecret } from '../http/auth.js';
import { jsonBody } from '../http/body.js';
import { describeOperation } from '../http/describe-operation.js';
import { HttpError } from '../http/http-error.js';
import { WORK_MOUNT } from '../launchers/kubernetes/job-manifest.js';
import type { JobListener } from '../launchers/launcher.js';
import type { JobTokens } from '../store/job-tokens.js';
import { buildRunSpec } from '../store/run.js';
import type { RunStore } from '../store/run-store.js';

const parameters = {
  path: z.object({ id: z.string(), stage: stageSchema }),
  header: z.object({ [POD_HEADER]: z.string().describe("The pod's uid.") }),
};
const description =
  "Only for midwatch's own Kubernetes Jobs. Answers 410 when the run is over, and 409 when another pod has taken it.";
const startStage = describeOperation({
  summary: "Fetch a stage's assignment",
  description,
  credential: 'job',
  parameters,
  response: [200, 'The stage, the run spec and the working folder.'],
});
const reportEvent = describeOperation({
  summary: "Report a stage's progress or result",
  description,
  credential: 'job',
  parameters,
  body: runEventSchema,
  response: [204, 'Stored.'],
});

export function jobRoutes(store: RunStore, listener: JobListener, tokenFor: JobTokens): Hono {
  async function authorize(c: Context, { mayTakeOver = false } = {}) {
    const id = c.req.param('id') ?? '';
    const stage = stageSchema.safeParse(c.req.param('stage')).data;
    if (!stage || !isSameSecret(c.req.header('authorization') ?? '', `Bearer ${tokenFor(id, stage)}`)) {
      throw new HttpError(401, 'The token is not for this stage of this run.');
    }
    const pod = c.req.header(POD_HEADER);
    if (!pod) throw new HttpError(400, `Send the pod's uid in ${POD_HEADER}.`);
    // Kubernetes may start a Job's pod twice. Only the latest may spend.
    if (mayTakeOver && stage === 'checkout') await store.assignPod(id, pod);
    const run = await store.find(id);
    if (run?.state !== 'running') throw new HttpError(410, 'The run is not running.');
    if (run.pod !== pod) throw new HttpError(409, 'Another pod has taken this run.');
    return { run, stage };
  }

  return new Hono()
    .post('/:id/:stage/start', startStage, async (c) => {
      const { run, stage } = await authorize(c, { mayTakeOver: true });
      return c.json({ stage, spec: buildRunSpec(run), work_dir: WORK_MOUNT } satisfies Assignment);
    })
    .post('/:id/:stage/events', reportEvent, async (c) => {
      const { run, stage } = await authorize(c);
      if (await listener.report(run.id, stage, await jsonBody(c, runEventSchema))) return c.body(null, 204);
      throw new HttpError(410, 'The run is not running.');
    });
}
