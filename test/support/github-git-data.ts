import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

export interface GitDataBody {
  content?: string;
  encoding?: string;
  base_tree?: string;
  tree?: string | { path: string; mode: string; sha: string | null }[];
  message?: string;
  parents?: string[];
  author?: object;
  committer?: object;
  signature?: string;
  ref?: string;
  sha?: string;
  force?: boolean;
}

const UNSIGNED = 'Commits must have verified signatures.';
const refused = (message: string) => ({ status: 422, body: { message } });
const created = (sha: string) => ({ status: 201, body: { sha } });

/** GitHub's routes for blobs, trees, commits and refs, on a real bare repository. */
export function gitData(dir: string, signedBranches?: RegExp) {
  const run = (args: string[], input?: string | Buffer) =>
    execFileSync('git', args, { cwd: dir, input, encoding: 'utf8', stdio: 'pipe' }).trim();
  const tipOf = (ref: string) => run(['for-each-ref', '--format=%(objectname)', ref]);
  let time = 1_800_000_000;

  if (dir && signedBranches) {
    // midwatch has no key, so no commit that it pushes is signed.
    const hook = `#!/bin/sh\ngrep -Eq '${signedBranches.source}' || exit 0\necho '- ${UNSIGNED}'\nexit 1\n`;
    writeFileSync(join(dir, 'hooks', 'pre-receive'), hook, { mode: 0o755 });
  }

  function moveRef(ref: string, sha: string, status: number) {
    if (signedBranches?.test(ref) && !run(['cat-file', 'commit', sha]).includes('\ngpgsig ')) {
      return refused(`Repository rule violations found\n\n${UNSIGNED}`);
    }
    run(['update-ref', ref, sha]);
    return { status, body: {} };
  }

  function answer(route: string, body: GitDataBody, isApp: boolean) {
    const { content = '', tree = [], parents = [], ref = '', sha = '' } = body;
    if (route === 'POST blobs') {
      const bytes = Buffer.from(content, body.encoding === 'base64' ? 'base64' : 'utf8');
      return created(run(['hash-object', '-w', '--stdin'], bytes));
    }
    if (route === 'POST trees' && Array.isArray(tree)) {
      run(['read-tree', body.base_tree ?? '--empty']);
      const entries = tree.map(
        ({ path, mode, sha: blob }) =>
          `${blob === null ? `0 ${'0'.repeat(40)}` : `${mode} ${blob}`}\t${path}\0`,
      );
      run(['update-index', '-z', '--index-info'], entries.join(''));
      return created(run(['write-tree']));
    }
    if (route === 'POST commits' && typeof tree === 'string') {
      const isSigned = isApp && !body.author && !body.committer && !body.signature;
      // The time makes each commit's id a new one.
      const when = `${time++} +0000`;
      const headers = [
        `tree ${tree}`,
        ...parents.map((parent) => `parent ${parent}`),
        `author midwatch[bot] <bot@github.example> ${when}`,
        `committer GitHub <noreply@github.example> ${when}`,
        ...(isSigned ? ['gpgsig by-github'] : []),
      ];
      return created(
        run(
          ['hash-object', '-w', '-t', 'commit', '--stdin'],
          `${headers.join('\n')}\n\n${body.message?.trim()}`,
        ),
      );
    }
    if (route === 'POST refs')
      return tipOf(ref) ? refused('Reference already exists') : moveRef(ref, sha, 201);
    const name = route.replace(/^(GET ref|PATCH refs)\//, 'refs/');
    const tip = name !== route && tipOf(name);
    if (!tip) return { status: 404, body: { message: 'Not Found' } };
    if (route.startsWith('GET')) return { status: 200, body: { object: { sha: tip } } };
    const isForwards = run(['merge-base', tip, sha]) === tip;
    return isForwards || body.force ? moveRef(name, sha, 200) : refused('Update is not a fast forward');
  }

  return { answer, run };
}
