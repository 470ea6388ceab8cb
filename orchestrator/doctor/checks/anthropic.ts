import { CHECK_TIMEOUT_MS, distinct, failure, ok, warn, type Deployment, type Findings } from '../check.js';

/** Looks each model up, which spends no tokens. */
export async function* checkAnthropic({ config, env, modelId }: Deployment): Findings {
  const apiKey = env.ANTHROPIC_API_KEY?.trim();
  if (!apiKey) {
    return yield warn(
      'There is no key, so what the playbooks cannot fix is escalated.',
      'Set ANTHROPIC_API_KEY.',
    );
  }
  const { Anthropic, APIError } = await import('@anthropic-ai/sdk');
  const baseURL = env.ANTHROPIC_BASE_URL?.trim();
  const client = new Anthropic({ apiKey, baseURL, maxRetries: 0, timeout: CHECK_TIMEOUT_MS });
  for (const model of distinct(config.workflows.map((workflow) => modelId(workflow.model)))) {
    try {
      await client.models.retrieve(model);
      yield ok(`The key works, and ${model} is available.`);
    } catch (error) {
      yield failure(model, nextStep(error instanceof APIError ? Number(error.status) : 0))(error);
    }
  }
}

function nextStep(status: number): string {
  if (status === 401 || status === 403) return 'Set ANTHROPIC_API_KEY to a current key.';
  if (status === 404)
    return `Correct the workflow's "model". A gateway must also serve /v1/models for this check.`;
  return 'Check the network and ANTHROPIC_BASE_URL, then try again.';
}
