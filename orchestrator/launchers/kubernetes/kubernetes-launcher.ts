import { BatchV1Api, CoreV1Api, KubeConfig, type V1Pod } from '@kubernetes/client-node';
import { messageOf, UsageError } from '../../../lib/util/errors.js';
import { Outage } from '../../../lib/util/outage.js';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { errorStop } from '../../../lib/contracts/stage-protocol.js';
import { type Config, entryFor } from '../../config/config.js';
import type { KubernetesSettings } from '../../config/kubernetes-schema.js';
import type { JobTokens } from '../../store/job-tokens.js';
import type { JobStatus, Launcher } from '../launcher.js';
import { ApiCalls } from './api-calls.js';
import { jobManifest, jobNameOf } from './job-manifest.js';
import { statusOf } from './job-status.js';

/** A healthy Job reports for itself, so looking is only for one that cannot. */
const LOOK_EVERY_MS = 2000;
/** People hear of a run's outcome only once its Job is gone, so this is how long that may hold them up. */
const REMOVE_FOR_MS = 60_000;

/** One Job for each run. It keeps nothing that a restart could not find again. */
export class KubernetesLauncher implements Launcher {
  readonly outlivesDispatcher = true;
  private readonly batch: BatchV1Api;
  private readonly core: CoreV1Api;
  private readonly calls = new ApiCalls();
  private readonly looks = new Map<string, { at: number; status: JobStatus }>();
  private readonly failedRemovals = new Map<string, { since: number; at: number; error: Error }>();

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
    if (this.recentLook(spec.run_id)) return false;
    const { settings, tokenFor } = this;
    const pipeline = entryFor(this.config, spec.pipeline.id)?.kubernetes ?? {};
    const body = jobManifest({ spec, settings, pipeline, tokenFor }, Date.now());
    try {
      const job = { namespace: settings.namespace, body };
      await this.calls.make((options) => this.batch.createNamespacedJob(job, options), 409);
      return true;
    } catch (error) {
      // A quota may free up, and an API server come back.
      const obstacle = `Kubernetes did not take the Job. ${messageOf(error)}`;
      const Problem = error instanceof Outage ? Outage : UsageError;
      const status: JobStatus = this.isOverdue(new Date(spec.started_at))
        ? { state: 'exited', stop: errorStop(new Problem(obstacle), 'checkout') }
        : { state: 'running', stage: 'checkout', obstacle };
      this.looks.set(spec.run_id, { at: Date.now(), status });
      return false;
    }
  }

  async inspect(runId: string): Promise<JobStatus> {
    const recent = this.recentLook(runId);
    if (recent) return recent;
    // An API server that is away must not keep the dispatcher from holding a run to its deadline.
    const status = await this.look(runId).catch((error: unknown): JobStatus => ({
      state: 'running',
      stage: 'publish',
      obstacle: `Kubernetes cannot be asked about the Job. ${messageOf(error)}`,
    }));
    if (status.state !== 'absent') this.looks.set(runId, { at: Date.now(), status });
    return status;
  }

  /** In the end it leaves the Job to its TTL. The pod stops at its next report, which is refused. */
  async remove(runId: string): Promise<void> {
    const failed = this.failedRemovals.get(runId);
    if (failed && Date.now() - failed.at < LOOK_EVERY_MS) throw failed.error;
    const name = jobNameOf(runId);
    const job = { namespace: this.settings.namespace, name, propagationPolicy: 'Background' };
    try {
      await this.calls.make((options) => this.batch.deleteNamespacedJob(job, options), 404);
    } catch (cause) {
      const { since = Date.now() } = failed ?? {};
      const error = new Error(`Cannot delete the Job ${name}. ${messageOf(cause)}`);
      this.failedRemovals.set(runId, { since, at: Date.now(), error });
      if (Date.now() - since < REMOVE_FOR_MS) throw error;
    }
    await this.letGo(runId);
  }

  async letGo(runId: string): Promise<void> {
    this.looks.delete(runId);
    this.failedRemovals.delete(runId);
  }

  private recentLook(runId: string): JobStatus | undefined {
    const last = this.looks.get(runId);
    return last && Date.now() - last.at < LOOK_EVERY_MS ? last.status : undefined;
  }

  private async look(runId: string): Promise<JobStatus> {
    const { namespace } = this.settings;
    const named = { namespace, name: jobNameOf(runId) };
    const job = await this.calls.make((options) => this.batch.readNamespacedJob(named, options), 404);
    if (!job || job.metadata?.deletionTimestamp) return { state: 'absent' };
    const query = { namespace, labelSelector: `batch.kubernetes.io/controller-uid=${job.metadata?.uid}` };
    const listed = await this.calls.make((options) => this.core.listNamespacedPod(query, options));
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
    const events = await this.calls.make((options) => this.core.listNamespacedEvent(query, options));
    return events?.items.at(-1)?.message;
  }

  private isOverdue(since: Date | undefined): boolean {
    return Date.now() - Number(since) > this.settings.start_timeout_seconds * 1000;
  }
}

function createdAt(pod: V1Pod): number {
  return Number(pod.metadata?.creationTimestamp);
}
