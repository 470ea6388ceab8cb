import { BatchV1Api, CoreV1Api, KubeConfig, type V1Pod } from '@kubernetes/client-node';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { errorStop } from '../../../lib/contracts/stage-protocol.js';
import { errorMessage, Outage, UsageError } from '../../../lib/util/errors.js';
import { type Config, findPipelineEntry } from '../../config/config.js';
import type { KubernetesSettings } from '../../config/kubernetes-schema.js';
import type { JobTokens } from '../../store/job-tokens.js';
import type { JobStatus, Launcher } from '../launcher.js';
import { ApiCalls } from './api-calls.js';
import { jobManifest, jobName } from './job-manifest.js';
import { deriveJobStatus } from './job-status.js';

/** A healthy Job reports its own progress, so polling only finds one that cannot. */
const POLL_EVERY_MS = 2000;
/** A run's outcome is announced only once its Job is deleted. This limits the delay. */
const REMOVE_FOR_MS = 60_000;

/** One Job for each run. It holds no state that a restart would lose. */
export class KubernetesLauncher implements Launcher {
  readonly outlivesDispatcher = true;
  private readonly batch: BatchV1Api;
  private readonly core: CoreV1Api;
  private readonly calls = new ApiCalls();
  private readonly statuses = new Map<string, { at: number; status: JobStatus }>();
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
    if (this.recentStatus(spec.run_id)) return false;
    const { settings, tokenFor } = this;
    const pipeline = findPipelineEntry(this.config, spec.pipeline.id)?.kubernetes ?? {};
    const body = jobManifest({ spec, settings, pipeline, tokenFor }, Date.now());
    try {
      const job = { namespace: settings.namespace, body };
      await this.calls.make((options) => this.batch.createNamespacedJob(job, options), 409);
      return true;
    } catch (error) {
      // A quota may free up, and an API server come back.
      const obstacle = `Kubernetes did not accept the Job. ${errorMessage(error)}`;
      const Problem = error instanceof Outage ? Outage : UsageError;
      const status: JobStatus = this.isOverdue(new Date(spec.started_at))
        ? { state: 'exited', stop: errorStop(new Problem(obstacle), 'checkout') }
        : { state: 'running', stage: 'checkout', obstacle };
      this.statuses.set(spec.run_id, { at: Date.now(), status });
      return false;
    }
  }

  async inspect(runId: string): Promise<JobStatus> {
    const recent = this.recentStatus(runId);
    if (recent) return recent;
    // The dispatcher must still enforce a run's deadline while the API server is down.
    const status = await this.fetchStatus(runId).catch((error: unknown): JobStatus => ({
      state: 'running',
      stage: 'publish', // Unknown, so the latest deadline applies.
      obstacle: `Cannot read the Job from Kubernetes. ${errorMessage(error)}`,
    }));
    if (status.state !== 'absent') this.statuses.set(runId, { at: Date.now(), status });
    return status;
  }

  /** After repeated failures it leaves the Job to its TTL. The pod stops at its next report, which is refused. */
  async remove(runId: string): Promise<void> {
    const failed = this.failedRemovals.get(runId);
    if (failed && Date.now() - failed.at < POLL_EVERY_MS) throw failed.error;
    const name = jobName(runId);
    const job = { namespace: this.settings.namespace, name, propagationPolicy: 'Background' };
    try {
      await this.calls.make((options) => this.batch.deleteNamespacedJob(job, options), 404);
    } catch (cause) {
      const { since = Date.now() } = failed ?? {};
      const error = new Error(`Cannot delete the Job ${name}. ${errorMessage(cause)}`);
      this.failedRemovals.set(runId, { since, at: Date.now(), error });
      if (Date.now() - since < REMOVE_FOR_MS) throw error;
    }
    await this.detach(runId);
  }

  async detach(runId: string): Promise<void> {
    this.statuses.delete(runId);
    this.failedRemovals.delete(runId);
  }

  private recentStatus(runId: string): JobStatus | undefined {
    const last = this.statuses.get(runId);
    return last && Date.now() - last.at < POLL_EVERY_MS ? last.status : undefined;
  }

  private async fetchStatus(runId: string): Promise<JobStatus> {
    const { namespace } = this.settings;
    const named = { namespace, name: jobName(runId) };
    const job = await this.calls.make((options) => this.batch.readNamespacedJob(named, options), 404);
    if (!job || job.metadata?.deletionTimestamp) return { state: 'absent' };
    const query = { namespace, labelSelector: `batch.kubernetes.io/controller-uid=${job.metadata?.uid}` };
    const listed = await this.calls.make((options) => this.core.listNamespacedPod(query, options));
    const pods = (listed?.items ?? []).toSorted((a, b) => createdAt(a) - createdAt(b));
    const newest = pods.at(-1);
    const hasStarted = newest?.status?.initContainerStatuses?.some(({ state }) => !state?.waiting);
    const warning = hasStarted ? undefined : await this.fetchLatestWarning((newest ?? job).metadata?.uid);
    // A deleted pod is gone some seconds before its replacement appears.
    const isBetweenPods = !newest && !warning;
    const isOverdue =
      !isBetweenPods && this.isOverdue(newest?.metadata?.creationTimestamp ?? job.status?.startTime);
    return deriveJobStatus({ job, pods, warning }, isOverdue);
  }

  private async fetchLatestWarning(uid: string | undefined): Promise<string | undefined> {
    const { namespace } = this.settings;
    const query = { namespace, fieldSelector: `involvedObject.uid=${uid},type=Warning` };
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
