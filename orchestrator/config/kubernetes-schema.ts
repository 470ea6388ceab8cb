import { z } from 'zod';

const name = z
  .string()
  .max(253)
  .regex(
    /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/,
    'must be a Kubernetes name: lower-case letters, digits and hyphens.',
  );
const image = z.string().regex(/^\S+$/, 'must be an image, such as "example.com/midwatch-agent:1".');
const strings = z.record(z.string(), z.string());
const quantity = z.union([z.string(), z.number()]).transform(String);
const quantities = z.record(z.string(), quantity).optional();
const resources = z.strictObject({ requests: quantities, limits: quantities });

const tolerationSchema = z.strictObject({
  key: z.string().optional(),
  operator: z.enum(['Equal', 'Exists']).optional(),
  value: z.string().optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional(),
  tolerationSeconds: z.int().optional(),
});

/** Where a pipeline's Secret and volume appear in the `repair` container. */
export const PROFILES_MOUNT = '/profiles';
export const WAREHOUSE_MOUNT = '/warehouse';

export const pipelineKubernetesSchema = z.strictObject({
  image: image.optional().describe('An image built on the agent image, such as one with another dbt.'),
  resources: resources.optional().describe('Requests and limits for each container.'),
  variables_secret: name.optional().describe('The Secret that holds each of the pipeline\'s "variables".'),
  profiles_secret: name.optional().describe('A Secret with a profiles.yml key.'),
  warehouse_claim: name
    .optional()
    .describe(`A PersistentVolumeClaim, mounted read-only at ${WAREHOUSE_MOUNT}.`),
});
export type PipelineKubernetes = z.output<typeof pipelineKubernetesSchema>;

export const kubernetesSchema = z.strictObject({
  namespace: name.describe('Where Jobs run.'),
  dispatcher_url: z.url({ protocol: /^https?$/ }).describe('How a pod reaches this dispatcher.'),
  image: image.describe('The agent image.'),
  image_pull_policy: z.enum(['Always', 'IfNotPresent', 'Never']).optional(),
  image_pull_secrets: z.array(name).default([]),
  secrets: z
    .strictObject({ checkout: name.optional(), repair: name.optional(), publish: name.optional() })
    .default({})
    .describe('The Secret that each stage takes its own variables from.'),
  env: strings.default({}).describe('Plain variables for every stage, such as a proxy. Not for secrets.'),
  labels: strings.default({}),
  annotations: strings.default({}),
  service_account: name.optional(),
  node_selector: strings.optional(),
  tolerations: z.array(tolerationSchema).optional(),
  runtime_class: name.optional(),
  resources: resources.prefault({
    requests: { cpu: '250m', memory: '512Mi' },
    limits: { cpu: '2', memory: '4Gi' },
  }),
  scratch_size: quantity.prefault('20Gi').describe('Room for the checkout and the copies of the warehouse.'),
  start_timeout_seconds: z
    .number()
    .positive()
    .default(300)
    .describe('How long a pod may be unable to start.'),
});
export type KubernetesSettings = z.output<typeof kubernetesSchema>;
