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
const resources = z.strictObject({
  requests: quantities.describe('What each container requests, such as {"cpu": "250m"}.'),
  limits: quantities.describe('The most that each container may use, such as {"memory": "4Gi"}.'),
});

const tolerationSchema = z.strictObject({
  key: z.string().optional().describe("The taint's key."),
  operator: z.enum(['Equal', 'Exists']).optional().describe("How the taint's value is matched."),
  value: z.string().optional().describe("The taint's value."),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional().describe("The taint's effect."),
  tolerationSeconds: z.int().optional().describe('How long the pod may stay on a node with the taint.'),
});

/** Where a pipeline's Secrets and volume appear in the `repair` container. */
export const PROFILES_MOUNT = '/profiles';
export const TLS_MOUNT = '/tls';
export const WAREHOUSE_MOUNT = '/warehouse';

export const pipelineKubernetesSchema = z.strictObject({
  image: image
    .optional()
    .describe(
      'The image for `checkout` and `repair`, built on the agent image, such as one with another dbt. `publish` always runs the agent image.',
    ),
  resources: resources
    .optional()
    .describe('Requests and limits for each container. They replace all of the general ones.'),
  variables_secret: name
    .optional()
    .describe(
      `A Secret with a key for each of the pipeline's "variables". The checkout and repair stages get them.`,
    ),
  profiles_secret: name
    .optional()
    .describe('A Secret with a profiles.yml key, for a profile that is not in git.'),
  tls_secret: name
    .optional()
    .describe(
      `A Secret with the warehouse's CA file, or a client certificate. The repair stage mounts it at ${TLS_MOUNT}.`,
    ),
  warehouse_claim: name
    .optional()
    .describe(`A PersistentVolumeClaim that the repair stage mounts read-only at ${WAREHOUSE_MOUNT}.`),
});
export type PipelineKubernetes = z.output<typeof pipelineKubernetesSchema>;

export const kubernetesSchema = z.strictObject({
  namespace: name.describe('The namespace where Jobs run.'),
  dispatcher_url: z.url({ protocol: /^https?$/ }).describe('How a pod reaches this dispatcher.'),
  image: image.describe('The agent image.'),
  image_pull_policy: z
    .enum(['Always', 'IfNotPresent', 'Never'])
    .optional()
    .describe('When Kubernetes pulls the image.'),
  image_pull_secrets: z.array(name).default([]).describe('The names of the Secrets to pull images with.'),
  secrets: z
    .strictObject({
      checkout: name.optional().describe('The Secret for `checkout`: read access to the repositories.'),
      repair: name.optional().describe('The Secret for `repair`: the model key and the warehouse key.'),
      publish: name.optional().describe('The Secret for `publish`: the token that can push.'),
    })
    .default({})
    .describe('The Secret that each stage takes its own variables from.'),
  env: strings.default({}).describe('Plain variables for every stage, such as a proxy. Not for secrets.'),
  labels: strings.default({}).describe('Labels on the Job and its pod.'),
  annotations: strings.default({}).describe('Annotations on the Job and its pod.'),
  service_account: name.optional().describe("The pod's service account. Its token is never mounted."),
  node_selector: strings.optional().describe("The pod's nodeSelector."),
  tolerations: z.array(tolerationSchema).optional().describe("The pod's tolerations."),
  runtime_class: name.optional().describe("The pod's runtimeClassName."),
  resources: resources
    .prefault({ requests: { cpu: '250m', memory: '512Mi' }, limits: { cpu: '2', memory: '4Gi' } })
    .describe('Requests and limits for each container.'),
  scratch_size: quantity.prefault('20Gi').describe('The disk space for the checkout and the sandbox.'),
  start_timeout_seconds: z
    .number()
    .positive()
    .default(300)
    .describe('How long a pod may take to start before its run fails.'),
});
export type KubernetesSettings = z.output<typeof kubernetesSchema>;
