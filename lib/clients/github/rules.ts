import type { Octokit } from '@octokit/rest';
import { z } from 'zod';
import { Outage } from '../../util/errors.js';
import { isForbidden } from './client.js';

interface Branch {
  owner: string;
  repo: string;
  branch: string;
}

const rulesSchema = z.array(z.object({ type: z.string() }));
const VIEWER_RULE = `query ($owner: String!, $repo: String!, $ref: String!) {
  repository(owner: $owner, name: $repo) { ref(qualifiedName: $ref) { refUpdateRule { requiresSignatures } } }
}`;
const viewerRuleSchema = z.object({
  repository: z.object({
    ref: z.object({ refUpdateRule: z.object({ requiresSignatures: z.boolean() }).nullable() }),
  }),
});

/** Whether a ruleset of the repository or its organisation requires signed commits. The branch need not exist. */
export async function rulesetRequiresSignatures(client: Octokit, branch: Branch): Promise<boolean> {
  try {
    const rules = await client.paginate(client.rest.repos.getBranchRules, { ...branch, per_page: 100 });
    return rulesSchema.parse(rules).some(({ type }) => type === 'required_signatures');
  } catch (error) {
    // Read access is enough here, so this is a plan or a server without rulesets.
    if (isForbidden(error)) return false;
    throw error;
  }
}

/** The same for classic branch protection. `undefined`: the server does not say. */
export async function protectionRequiresSignatures(client: Octokit, { owner, repo, branch }: Branch) {
  try {
    const { data } = await client.rest.repos.getCommitSignatureProtection({ owner, repo, branch });
    return z.object({ enabled: z.boolean() }).parse(data).enabled;
  } catch (error) {
    if (!isForbidden(error)) throw error;
  }
  // That route is for administrators. Others can ask for the rules that apply to them.
  try {
    const answer = await client.graphql(VIEWER_RULE, { owner, repo, ref: `refs/heads/${branch}` });
    return viewerRuleSchema.parse(answer).repository.ref.refUpdateRule?.requiresSignatures ?? false;
  } catch (error) {
    if (error instanceof Outage) throw error;
    return undefined;
  }
}
