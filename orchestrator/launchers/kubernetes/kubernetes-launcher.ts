import { ApiException, BatchV1Api, CoreV1Api, KubeConfig, type V1Pod } from '@kubernetes/client-node';
import { z } from 'zod';
import { messageOf } from '../../../lib/errors.js';
import type { RunSpec } from '../../../lib/run-spec.js';
import { type Config, entryFor } from '../../config/config.js';
import type { KubernetesSettings } from '../../config/kubernetes-schema.js';
import type { JobTokens } from '../../store/job-tokens.js';
import type { JobStatus, Launcher } from '../launcher.js';
import { jobManifest, jobNameOf } from './job-manifest.js';
import { statusOf } from './job-status.js';

/** A healthy Job reports for itself, so looking is only for one that cannot. */
const LOOK_EVERY_MS = 2000;
const REQUEST_TIMEOUT_MS = 10_000;

/** One Job for each run. It keeps nothing that a restart could not find again. */
export class KubernetesLauncher implements Launcher {
  readonly outlivesDispatcher = true;
  private readonly batch: BatchV1Api;
  private readonly core: CoreV1Api;
  private readonly looks = new Map<string, { at: number; status: JobStatus }>();

  constructor(
    private readonly settings: KubernetesSettings,
    private readonly config: Config,
    private readonly tokenFor: JobTokens,
  ) {
    const kubeconfig = new KubeConfig();
    if (process.env.KUBERNETES_SERVICE_HOST) kubeconfig.loadFromCluster();
    else kubeconfig.loadFromDefault();
    this.batch = kubeconfig.makeApiClient(BatchV1Api);
    this.core = kubeconfig.makeApiClient(CoreV1Api);
  }

  async ensure(spec: RunSpec): Promise<boolean> {
    const { settings, tokenFor } = this;
    const pipeline = entryFor(this.config, spec.pipeline.id)?.kubernetes ?? {};
    const body = jobManifest({ spec, settings, pipeline, tokenFor }, Date.now());
    try {
      await call(this.batch.createNamespacedJob({ namespace: settings.namespace, body }), 409);
      return true;
    } catch (error) {
      // A quota may free up, and an API server come back.
      const obstacle = `Kubernetes did not take the Job. ${messageOf(error)}`;
      const status: JobStatus = this.isOverdue(new Date(spec.started_at))
        ? { state: 'exited', stop: { reason: 'usage', message: obstacle } }
        : { state: 'running', stage: 'checkout', obstacle };
      this.looks.set(spec.run_id, { at: Date.now(), status });
      return false;
    }
  }

  async inspect(runId: string): Promise<JobStatus> {
    const last = this.looks.get(runId);
    if (last && Date.now() - last.at < LOOK_EVERY_MS) return last.status;
    // An API server that is away must not keep the dispatcher from holding a run to its deadline.
    const status = await this.look(runId).catch((error: unknown): JobStatus => ({
      state: 'running',
      stage: 'publish',
      obstacle: `Kubernetes cannot be asked about the Job. ${messageOf(error)}`,
    }));
    if (status.state !== 'absent') this.looks.set(runId, { at: Date.now(), status });
    return status;
  }

  async remove(runId: string): Promise<void> {
    const job = { namespace: this.settings.namespace, name: jobNameOf(runId) };
    await call(this.batch.deleteNamespacedJob({ ...job, propagationPolicy: 'Background' }), 404);
    this.looks.delete(runId);
  }

  async letGo(runId: string): Promise<void> {
    this.looks.delete(runId);
  }

  private async look(runId: string): Promise<JobStatus> {
    const { namespace } = this.settings;
    const job = await call(this.batch.readNamespacedJob({ namespace, name: jobNameOf(runId) }), 404);
    if (!job || job.metadata?.deletionTimestamp) return { state: 'absent' };
    const labelSelector = `batch.kubernetes.io/controller-uid=${job.metadata?.uid}`;
    const listed = await call(this.core.listNamespacedPod({ namespace, labelSelector }));
    const pods = (listed?.items ?? []).toSorted((a, b) => createdAt(a) - createdAt(b));
    const newest = pods.at(-1);
    const hasStarted = newest?.status?.initContainerStatuses?.some(({ state }) => !state?.waiting);
    const warning = hasStarted ? undefined : await this.latestWarning((newest ?? job).metadata?.uid);
    // A deleted pod is gone some seconds before its successor comes.
    const isBetweenPods = !newest && !warning;
    const isOverdue =
      !isBetweenPods && this.isOverdue(newest?.metadata?.creationTimestamp ?? job.status?.startTime);
    return statusOf({ job, pods, warning }, isOverdue);
  }

  private async latestWarning(uid: string | undefined): Promise<string | undefined> {
    const query = {
      namespace: this.settings.namespace,
      fieldSelector: `involvedObject.uid=${uid},type=Warning`,
    };
    return (await call(this.core.listNamespacedEvent(query)))?.items.at(-1)?.message;
  }

  private isOverdue(since: Date | undefined): boolean {
    return Date.now() - Number(since) > this.settings.start_timeout_seconds * 1000;
  }
}

function createdAt(pod: V1Pod): number {
  return Number(pod.metadata?.creationTimestamp);
}

/** `undefined` for the one status that is no error. The client has no timeout of its own. */
async function call<T>(request: Promise<T>, expected?: number): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error('The API server did not answer.')), REQUEST_TIMEOUT_MS);
  });
  try {
    return await Promise.race([request, late]);
  } catch (error) {
    if (!(error instanceof ApiException)) throw error;
    if (error.code === expected) return undefined;
    throw new Error(`${error.code}: ${messageIn(error.body)}`);
  } finally {
    clearTimeout(timer);
  }
}

function messageIn(body: unknown): string {
  try {
    return z.object({ message: z.string() }).parse(JSON.parse(String(body))).message;
  } catch {
    return String(body);
  }
}
