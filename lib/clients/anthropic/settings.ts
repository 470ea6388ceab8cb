/** The variables that say how to reach the model. Only `repair` gets them. */
export const MODEL_VARIABLES = ['ANTHROPIC_API_KEY', 'ANTHROPIC_BASE_URL', 'ANTHROPIC_WORKSPACE_ID'];

/** A problem with the key, the account or the URL. It affects every run, so retrying does not help. */
export class ModelAccessError extends Error {
  readonly affectsEveryRun = true;
}

/** The SDK's options, the same for a run and for `doctor`. */
export function modelAccess(env: NodeJS.ProcessEnv) {
  const apiKey = env.ANTHROPIC_API_KEY?.trim();
  const baseURL = env.ANTHROPIC_BASE_URL?.trim();
  const workspace = env.ANTHROPIC_WORKSPACE_ID?.trim();
  if (!apiKey) throw new ModelAccessError('The agent needs a key. Set ANTHROPIC_API_KEY.');
  if (baseURL && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL))) {
    throw new ModelAccessError('ANTHROPIC_BASE_URL is not an http(s) URL. Correct it, or unset it.');
  }
  if (workspace && !/^[\w-]+$/.test(workspace)) {
    throw new ModelAccessError(`ANTHROPIC_WORKSPACE_ID is not an id. ${WORKSPACE_STEP}`);
  }
  // The API refuses a blank header.
  return { apiKey, baseURL, defaultHeaders: workspace ? { 'anthropic-workspace-id': workspace } : {} };
}

export const WORKSPACE_STEP =
  'Set ANTHROPIC_WORKSPACE_ID to the id (wrkspc_...) of a workspace that this key may use. ' +
  'The Claude Console lists them under Settings, Workspaces.';

/** A missing or malformed id gets 400, and one that the key may not use gets 404. */
export function isWorkspaceError({ status, message }: { status?: number; message: string }): boolean {
  return status === 400
    ? /anthropic-workspace-id/i.test(message)
    : status === 404 && /workspace/i.test(message);
}
