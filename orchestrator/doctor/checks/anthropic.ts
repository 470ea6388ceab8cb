import type { Anthropic } from '@anthropic-ai/sdk';
import { z } from 'zod';
import { FALLBACK_PRICE, isPriced } from '../../../lib/clients/anthropic/prices.js';
import { isWorkspaceError, modelAccess, WORKSPACE_STEP } from '../../../lib/clients/anthropic/settings.js';
import { findProxyStatus, PROXY_STEP } from '../../../lib/util/proxy.js';
import { clip } from '../../../lib/util/text.js';
import { CHECK_TIMEOUT_MS, type CheckResults, type Deployment, distinct, fail, ok, warn } from '../check.js';

/** What gateways answer for a route that they do not serve. */
const UNSUPPORTED = [400, 403, 404, 405, 501];

const apiErrorSchema = z.object({
  status: z.number().optional(),
  message: z.string(),
  cause: z.unknown().optional(),
});
type ApiError = z.infer<typeof apiErrorSchema>;

/** Looks each model up, which spends no tokens. */
export async function* checkAnthropic({ config, env, modelId }: Deployment): CheckResults {
  if (!env.ANTHROPIC_API_KEY?.trim()) {
    const problem = 'There is no key, so what the playbooks cannot fix is escalated.';
    return yield warn(problem, 'Set ANTHROPIC_API_KEY.');
  }
  const access = modelAccess(env);
  const { Anthropic } = await import('@anthropic-ai/sdk');
  const client = new Anthropic({ ...access, maxRetries: 0, timeout: CHECK_TIMEOUT_MS });
  for (const model of distinct(config.workflows.map((workflow) => modelId(workflow.model)))) {
    yield await checkModel(client, model, Boolean(access.baseURL));
    if (isPriced(model)) continue;
    yield warn(
      `${model} has no known price, so it counts as $${FALLBACK_PRICE.input} and $${FALLBACK_PRICE.output} ` +
        'per million input and output tokens.',
      'Use an id from docs/how-it-works.md#models, or set "max_cost_usd" and "usd_per_day" with that price in mind.',
    );
  }
}

async function checkModel(client: Anthropic, model: string, isGateway: boolean) {
  const isUnsupported = (apiError: ApiError) =>
    isGateway &&
    UNSUPPORTED.includes(apiError.status ?? 0) &&
    !isWorkspaceError(apiError) &&
    !isUnknownModel(apiError);
  let apiError = await catchApiError(client.models.retrieve(model));
  // Bedrock, Vertex AI and Foundry have no Models API. Counting tokens is free too.
  if (apiError && isUnsupported(apiError)) {
    apiError = await catchApiError(
      client.messages.countTokens({ model, messages: [{ role: 'user', content: 'Hi' }] }),
    );
  }
  if (!apiError) return ok(`The key works, and ${model} is available.`);
  const proxyStatus = findProxyStatus(apiError.cause);
  if (proxyStatus) return fail(`${model}: The proxy answered ${proxyStatus}.`, PROXY_STEP);
  if (!isUnsupported(apiError)) return fail(`${model}: ${apiError.message}`, adviseNextStep(apiError));
  return warn(
    `The key and ${model} were not checked: the gateway neither lists models nor counts tokens (${clip(apiError.message, 200)}).`,
    'Check that ANTHROPIC_BASE_URL is the address before /v1/messages. The first run will try the key.',
  );
}

function catchApiError(request: Promise<unknown>): Promise<ApiError | undefined> {
  return request.then(
    () => undefined,
    (error: unknown) => apiErrorSchema.parse(error),
  );
}

function isUnknownModel({ status, message }: ApiError): boolean {
  return status === 404 && /\bmodel: /.test(message);
}

function adviseNextStep(apiError: ApiError): string {
  if (isWorkspaceError(apiError)) return WORKSPACE_STEP;
  if (apiError.status === 401 || apiError.status === 403) return 'Set ANTHROPIC_API_KEY to a current key.';
  if (apiError.status === 404) return `Correct the workflow's "model".`;
  return 'Check the network, HTTPS_PROXY and ANTHROPIC_BASE_URL, then try again.';
}
