import type { V1ContainerStatus, V1Job, V1Pod } from '@kubernetes/client-node';
import { stageSchema, type Stop } from '../../../lib/contracts/run-report.js';
import { redact } from '../../../lib/util/secrets.js';
import { clip } from '../../../lib/util/text.js';
import type { JobStatus } from '../launcher.js';

/** Waiting will not fix these. */
const PERMANENT_ERRORS = ['ErrImageNeverPull', 'InvalidImageName'];
const STARTING = ['PodInitializing', 'ContainerCreating'];

interface Observation {
  job: V1Job;
  /** The Job's own pods, oldest first. */
  pods: V1Pod[];
  /** The latest warning about the newest pod, or about the Job while it has none. */
  warning?: string;
}

/** `isOverdue`: the Job, or its newest pod, has passed its start timeout. */
export function deriveJobStatus(observation: Observation, isOverdue: boolean): JobStatus {
  const { job, pods } = observation;
  const exited = (reason: Stop['reason'], message: string): JobStatus => ({
    state: 'exited',
    stop: { reason, message: clip(redact(message), 2000) },
  });

  // Kubernetes would retry these, with the same result.
  for (const pod of pods) {
    const killed = listContainers(pod).find(({ state }) => state?.terminated?.reason === 'OOMKilled');
    if (killed)
      return exited(
        'usage',
        `The ${killed.name} stage ran out of memory (OOMKilled). Raise the memory limit in "resources".`,
      );
    if (pod.status?.reason === 'Evicted' && /exceeds the (total )?limit/.test(pod.status.message ?? '')) {
      return exited('usage', `The pod was evicted: ${pod.status.message} Raise "scratch_size".`);
    }
  }
  const containers = listContainers(pods.at(-1));
  const ending = job.status?.conditions?.find(
    ({ type, status }) => status === 'True' && ['Complete', 'Failed'].includes(type),
  );
  if (ending?.type === 'Complete') return exited('fault', 'The last stage ended without a report.');
  if (ending) {
    const crashed = containers.find(({ state }) => state?.terminated?.exitCode);
    const { exitCode, message = '' } = crashed?.state?.terminated ?? {};
    const detail = crashed ? ` The ${crashed.name} stage exited with ${exitCode}. ${message}` : '';
    const reason = ending.reason === 'DeadlineExceeded' ? 'deadline' : 'fault';
    return exited(reason, `The Job failed: ${ending.message}.${detail}`);
  }

  const current = containers.find(({ state }) => !state?.terminated);
  const obstacle = findObstacle(observation, current);
  if (obstacle && (isOverdue || PERMANENT_ERRORS.includes(current?.state?.waiting?.reason ?? '')))
    return exited('usage', obstacle);
  return { state: 'running', stage: stageSchema.catch('publish').parse(current?.name), obstacle };
}

function listContainers(pod: V1Pod | undefined): V1ContainerStatus[] {
  return [...(pod?.status?.initContainerStatuses ?? []), ...(pod?.status?.containerStatuses ?? [])];
}

function findObstacle({ job, pods, warning }: Observation, current?: V1ContainerStatus): string | undefined {
  const pod = pods.at(-1);
  if (job.spec?.suspend) return undefined;
  if (!pod) return `Kubernetes made no pod for the Job. ${warning ?? ''}`.trim();
  const unscheduled = pod.status?.conditions?.find(
    ({ type, status }) => type === 'PodScheduled' && status === 'False',
  );
  if (unscheduled) return `The pod is unschedulable: ${unscheduled.message ?? unscheduled.reason}`;
  const { reason, message } = current?.state?.waiting ?? {};
  if (!current || !reason) return undefined;
  if (!STARTING.includes(reason))
    return `The ${current.name} container cannot start from the image ${current.image} (${reason}): ${message ?? ''}`;
  return current.name === 'checkout' && warning ? `The pod cannot start: ${warning}` : undefined;
}
