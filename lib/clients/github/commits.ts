import { z } from 'zod';
import type { GithubRepo } from '../../contracts/run-spec.js';
import { githubClient } from './client.js';

const objectSchema = z.object({ sha: z.string().regex(/^[\da-f]{40,64}$/) });

export const fileModeSchema = z.enum(['100644', '100755', '120000']);

export interface FileChange {
  path: string;
  mode: z.infer<typeof fileModeSchema>;
  /** Left out for a deletion. */
  content?: Buffer;
}

/** Commits and branches through the API. GitHub signs a commit that an App makes there. */
export function githubCommits({ api_url, owner, repo }: GithubRepo, token: string, signal?: AbortSignal) {
  const { git } = githubClient(api_url, token, signal).rest;
  const parseSha = ({ data }: { data: unknown }) => objectSchema.parse(data).sha;

  return {
    async createTree(base_tree: string, changes: FileChange[]): Promise<string> {
      const tree = [];
      for (const { path, mode, content } of changes) {
        const blob = content && { owner, repo, content: content.toString('base64'), encoding: 'base64' };
        const sha = blob ? parseSha(await git.createBlob(blob)) : null;
        tree.push({ path, mode, type: 'blob' as const, sha });
      }
      return parseSha(await git.createTree({ owner, repo, base_tree, tree }));
    },

    /** GitHub does not sign a commit that sets its own author, committer or date. */
    createCommit: async (message: string, tree: string, parents: string[]) =>
      parseSha(await git.createCommit({ owner, repo, message, tree, parents })),

    /** It fails if the branch exists. */
    async createBranch(branch: string, sha: string): Promise<void> {
      await git.createRef({ owner, repo, ref: `refs/heads/${branch}`, sha });
    },

    /** It fails unless the branch is at `from`. The API itself only requires a fast-forward. */
    async advanceBranch(branch: string, from: string, sha: string): Promise<void> {
      const ref = { owner, repo, ref: `heads/${branch}` };
      const tip = z.object({ object: objectSchema }).parse((await git.getRef(ref)).data).object.sha;
      if (tip !== from) throw new Error(`${branch} has moved to ${tip}.`);
      await git.updateRef({ ...ref, sha, force: false });
    },
  };
}
